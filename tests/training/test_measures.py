from dataclasses import replace

import numpy as np
import pytest

from dicomnode.analyses.scoring import score
from dicomnode.inference.settings import Scoring
from dicomnode.training.calibration import as_reported, fit_certainty
from dicomnode.training.data.cases import Case
from dicomnode.training.data.labelled_image import Lesion
from dicomnode.training.metrics.detections import outline_fit, with_other_views
from dicomnode.training.metrics.estimates import bootstrap, mean
from dicomnode.training.metrics.froc import Detection, Froc, pooled_sensitivity
from dicomnode.training.metrics.operating_points import sparing_threshold, thresholds
from dicomnode.training.metrics.reliability import reliability
from dicomnode.training.pectoral.evaluation import compare
from dicomnode.training.searches import MASSES
from tests.harness.exams import disc
from tests.harness.views import PAIRING, candidate, view


def detection(patient, lesion_xs, marks, **columns):
    case = Case.model_construct(patient=patient, finding="lesion" if lesion_xs else "none", **columns)
    lesions = [Lesion(label, (x, 0), 10, malignant=label == 0) for label, x in enumerate(lesion_xs)]
    found = [candidate(certainty, (x, 0)) for x, certainty in marks]
    return Detection(case, lesions, found, view=view(f"{case.laterality or ''} {case.view}", *found))


POSITIVES = [
    detection("A", [0, 100, 200], [(14.9, 0.9), (115.1, 0.8)]),
    detection("A", [0], []),
    detection("B", [0], [(0, 0.5)]),
]
NORMALS = [detection("C", [], [(0, 0.7), (50, 0.2)]), detection("D", [], [])]


@pytest.mark.parametrize(
    ("basis", "strict", "loose"), [("lesion", 1 / 5, 2 / 5), ("image", 1 / 9, 4 / 9), ("exam", 1 / 2, 1)]
)
def test_each_basis_counts_as_the_paper_does(basis, strict, loose):
    curve = Froc(POSITIVES + NORMALS, basis)
    assert (curve.sensitivity(0.25), curve.sensitivity(0.5)) == pytest.approx((strict, loose))


def test_false_marks_count_on_normals_or_else_on_images_with_lesions():
    assert Froc(POSITIVES + NORMALS).false_marks_above(0) == 1
    assert Froc(POSITIVES).false_marks_above(0) == pytest.approx(1 / 3)


def test_a_mark_on_a_benign_lesion_is_not_false_in_the_malignant_figure():
    curve = Froc([detection("A", [0, 100], [(100, 0.9), (0, 0.5)])], malignant_only=True)
    assert curve.sensitivity(0) == 1


def test_the_bootstrap_draws_whole_patients():
    twice = [detection("A", [0], [])] * 50 + [detection("B", [], [])] * 50
    [estimate] = bootstrap(twice, lambda sample: [mean([len(each.lesions) for each in sample])])
    assert (estimate.low, estimate.value, estimate.high) == (0, 0.5, 1)


def test_a_patient_who_is_drawn_twice_counts_as_two_exams():
    half_found = [detection(str(patient), [0], [(0, 0.5)] * (patient % 2)) for patient in range(100)]
    by_image, by_exam = bootstrap(
        half_found, lambda sample: [Froc(sample, each).sensitivity(1) for each in ("image", "exam")]
    )
    assert by_exam == by_image
    assert by_exam.high - by_exam.low == pytest.approx(2 * 1.96 * 0.05, abs=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_calibration_recovers_the_odds_and_meets_the_rates(seed):
    rng = np.random.default_rng(seed)
    peaks = rng.uniform(0.05, 0.95, 3000)
    detections = [
        detection(peak, [0] * int(rng.random() < peak**2 / (peak**2 + (1 - peak) ** 2)), [(0, peak)]) for peak in peaks
    ]
    scoring = fit_certainty(detections, Scoring())
    levels = thresholds(as_reported(detections, scoring), MASSES.unmarked_share, MASSES.false_marks)
    scoring = scoring.model_copy(update={"thresholds": levels})
    assert (scoring.slope, scoring.offset) == pytest.approx((2, 0), abs=0.2)
    normals = [score(each.candidates, scoring).findings[0] for each in detections if not each.lesions]
    is_marked = [mark.certainty > scoring.thresholds["specific"] for mark in normals]
    assert np.mean(is_marked) == pytest.approx(0.25, abs=0.003)


def test_the_certainty_that_is_reported_is_the_one_that_is_calibrated():
    rng, raw = np.random.default_rng(0), []
    for patient, peak in enumerate(rng.uniform(0.05, 0.95, 600)):
        lesions = [0] * int(rng.random() < peak)
        raw += [detection(patient, lesions, [(0, peak)], laterality="L", view=name) for name in ("CC", "MLO")]

    def mean_gap(scoring):
        bands = reliability(as_reported(raw, scoring))
        gaps = [abs(band.mean_certainty - band.true_share.value) for band in bands]
        return np.average(gaps, weights=[band.candidates for band in bands])

    assert mean_gap(fit_certainty(raw, PAIRING)) < 0.05 < 0.08 < mean_gap(PAIRING)


@pytest.mark.parametrize("views", [1, 2, 4])
def test_the_default_spares_its_share_of_four_view_exams_whatever_the_normals_come_as(views):
    peaks = np.random.default_rng(views).random((1000, 4))
    normals = [detection(index // views, [], [(0, peak)]) for index, peak in enumerate(peaks.flat)]
    assert np.mean(peaks.max(axis=1) <= sparing_threshold(normals, 0.5)) == pytest.approx(0.5, abs=0.03)


def test_a_source_of_normals_alone_counts_in_choosing_an_epoch():
    def figure(false_certainty):
        normal = detection("N", [], [(x, false_certainty) for x in (0, 50, 100)], source="normals")
        return pooled_sensitivity([detection("A", [0], [(0, 0.5)]), normal])

    assert (figure(0.1), figure(0.9)) == (1, 0.5)


def test_a_mark_in_an_ignored_region_is_neither_true_nor_false():
    marked = detection("A", [0], [(0, 0.9), (50, 0.8), (100, 0.7)])
    marked = replace(marked, ignored_regions=[[(-5, -5), (60, -5), (60, 5), (-5, 5)]])
    assert [[mark.certainty for mark in each] for each in (marked.true_marks, marked.false_marks)] == [[0.9], [0.7]]


def test_the_long_axis_is_measured_in_millimetres_on_any_grid():
    y, x = (np.indices((200, 300)) + 0.5) * np.array([0.3, 0.2])[:, None, None]
    fit = outline_fit(disc(30, 30, 0.5, radius=6), np.hypot(x - 30, y - 30) < 5, (0.3, 0.2))
    assert fit == pytest.approx((2 * 25 / 61, 2), rel=0.1)


def test_views_support_each_other_only_within_one_breast_of_one_exam():
    places = [("A", "1", "L", "CC"), ("A", "1", "L", "MLO"), ("A", "2", "L", "MLO"), ("B", "1", "L", "MLO")]
    alone = [detection(who, [], [(0, 0.5)], exam=exam, laterality=side, view=name) for who, exam, side, name in places]
    paired = with_other_views(alone)
    assert [each.candidates[0].certainty > 0.51 for each in paired] == [True, True, False, False]


def test_muscle_rates_are_shares_of_the_true_muscle():
    measures = compare((np.arange(100) >= 2) & (np.arange(100) < 24), np.arange(100) < 20)
    assert list(measures.values()) == pytest.approx([36 / 42, 0.9, 0.95, 0.94, 0.2, 0.1])
