"""The shipped models on real digital mammograms. The floors lie a little under the figures in docs/accuracy.md."""

import numpy as np
import pytest

from dicomnode.findings import DEFAULT_POINT
from dicomnode.training.data.cases import read_cases
from dicomnode.training.metrics.detections import by_exam
from dicomnode.training.metrics.froc import Froc
from dicomnode.training.nipple import evaluation as of_nipples
from dicomnode.training.pectoral.evaluation import measure, muscle_finder
from dicomnode.training.searches import CLUSTERS, MASSES
from tests.harness.images import SHARED, needs_shared

pytestmark = needs_shared


@pytest.fixture(scope="module")
def cases():
    table = read_cases(SHARED / "mammograms/images.csv")
    return [case for case in table if (case.source, case.split) == ("inbreast", "val")]


def test_the_default_point_finds_and_outlines_the_masses_and_spares_half_of_normal_exams(detector, cases):
    detections = MASSES.detections(detector, cases)
    threshold = detector.models.settings["lesion"].scoring.thresholds[DEFAULT_POINT]
    assert Froc(detections).sensitivity_above(threshold) >= 0.9
    normal_exams = [exam for exam in by_exam(detections).values() if exam[0].case.is_of_normal_exam]
    assert np.mean([not Froc(exam).false_marks_above(threshold) for exam in normal_exams]) >= 0.5
    hits = [(each, lesion, hit) for each in detections for lesion in each.lesions if (hit := each.best_hit(lesion))]
    assert np.mean([each.fits[lesion.label, hit.centre].dice for each, lesion, hit in hits]) >= 0.89


def test_the_muscle_is_outlined(detector, cases):
    agreements = measure(muscle_finder(detector), cases, detector.models.coarsest_input_mm)
    assert np.mean([each.measures["Dice"] for each in agreements]) >= 0.96


def test_clusters_are_found_with_few_false_marks(detector, cases):
    assert Froc(CLUSTERS.detections(detector, cases)).sensitivity(0.1) >= 5 / 6


def test_the_nipple_is_found(detector, cases, tmp_path):
    [by_network, _] = of_nipples.evaluate(detector, cases, tmp_path)["The nipple's error in mm"]
    assert by_network["median"].value <= 3
