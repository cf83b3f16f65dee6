"""Clusters, the score, density and positioning, in every kind of result."""

import cv2
import numpy as np
import pytest
from pydicom import uid

from dicomnode.findings import DEFAULT_POINT
from dicomnode.results.build import build
from dicomnode.results.summary import summary
from tests.harness import images, judges
from tests.harness.images import FINE, L_CC, L_MLO, R_CC
from tests.results.test_same_tissue import turned


@pytest.fixture(scope="module")
def study():
    views = images.study(FINE)
    views[L_MLO] = turned(views[L_MLO], np.zeros(2), True, True, False, False)[0]
    return views


@pytest.fixture(scope="module")
def exam(exam_of, study):
    return exam_of(study, DEFAULT_POINT)


def values(report, code):
    return [item.MeasuredValueSequence[0].NumericValue for item in judges.find(report, code)]


@pytest.mark.parametrize("kind", ["seg", "cad_sr", "measurement_sr", "gsps"])
def test_validators_find_no_errors(exam, tmp_path, kind):
    assert judges.errors(build(kind, exam, uid.generate_uid(), L_CC if kind == "seg" else 0), tmp_path) == []


def test_the_cluster_is_one_lesion_in_both_views(exam):
    clusters = [mark for mark in exam.marks() if mark.finding.specks]
    assert [mark.tracking_id for mark in clusters] == [f"{clusters[0].label} in L CC and L MLO"] * 2
    assert len(exam.marks()) == 4


@pytest.mark.parametrize("index", [L_CC, L_MLO])
def test_the_seg_holds_the_specks_where_the_stored_image_is_bright(exam, study, index):
    [cluster] = summary(exam)["images"][index]["calcifications"]
    frame = judges.segments(build("seg", exam, uid.generate_uid(), index))[cluster["label"]]
    pixels = images.pixels(study[index]).astype(np.float32)
    assert (pixels - cv2.blur(pixels, (15, 15)))[frame > 0].mean() > 60
    assert 0.6 * cluster["count"] <= cv2.connectedComponents(frame)[0] - 1 <= cluster["count"] == len(cluster["specks"])


@pytest.mark.parametrize("kind", ["cad_sr", "measurement_sr"])
def test_both_reports_hold_the_whole_reading(exam, kind):
    report, found = build(kind, exam, uid.generate_uid()), summary(exam)
    text, score = judges.statements(report), f"score {found['exam_score']:.0f}"
    assert report.SeriesDescription.endswith(f", {score} (research use only)")
    assert f"Exam {score} (R " in text
    assert "Calcifications were not searched for" not in text
    assert f"L CC: posterior nipple line {found['images'][L_CC]['positioning']['nipple_line_mm']:.0f} mm" in text
    [composition] = judges.find(report, "129715009")
    letters = {"129716005": "a", "129717001": "b", "129718006": "c", "129719003": "d"}
    assert letters[composition.ConceptCodeSequence[0].CodeValue] == found["density"]
    for code, key, measure in (("111038", "calcifications", "count"), ("SUSPICION", "candidates", "suspicion")):
        assert sorted(values(report, code)) == sorted(each[measure] for image in found["images"] for each in image[key])


def test_the_cad_report_has_each_score_as_a_number(exam):
    found = summary(exam)
    expected = [found["exam_score"], found["breast_scores"]["R"], found["breast_scores"]["L"]]
    assert values(build("cad_sr", exam, uid.generate_uid()), "SCORE") == pytest.approx(expected, abs=0.05)
    assert found["breast_scores"]["L"] > 60 > 30 > found["breast_scores"]["R"]


def test_the_nipple_is_where_it_was_drawn(exam):
    image = summary(exam)["images"][R_CC]
    spacing = image["pixel_spacing_mm"][0]
    assert np.multiply(image["nipple"], spacing) == pytest.approx((FINE[1] * spacing - 121.5, 120), abs=3)
    assert image["positioning"]["nipple_line_mm"] == pytest.approx(121.5, abs=3)
    assert image["positioning"]["nipple_line_within_10_mm"] in (True, False)
