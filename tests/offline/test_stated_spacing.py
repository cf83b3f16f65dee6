"""Public data sets as they ship."""

import json

import cv2
import numpy as np
import pytest

from dicomnode.errors import UserError
from dicomnode.training.data.cases import read_cases
from dicomnode.training.data.labelled_image import load
from tests.harness import classes, images
from tests.harness.images import L_CC, L_MLO
from tests.harness.programs import dicomnode


def test_analyze_takes_a_spacing_and_keeps_another_patients_results(tmp_path):
    image = images.study()[L_MLO]
    spacing, earlier = float(image.ImagerPixelSpacing[0]), tmp_path / "out" / image.StudyInstanceUID / "findings.json"
    earlier.parent.mkdir(parents=True)
    earlier.write_text(earlier_text := json.dumps({"images": [{"sop_uid": "1.2"}]}))
    mask = classes.like_cbis_ddsm(image, SeriesDescription="ROI mask images")
    images.save([classes.like_cbis_ddsm(image), mask], tmp_path / "in")
    done = dicomnode("analyze", tmp_path / "in", "--out", tmp_path / "out", "--spacing", spacing)
    assert (done.returncode, earlier.read_text()) == (0, earlier_text)
    [found] = json.loads((tmp_path / f"out/{image.StudyInstanceUID}-2/findings.json").read_text())["images"]
    assert (found["laterality"], found["view"], len(found["candidates"])) == ("L", "MLO", 1)
    assert found["pixel_spacing_mm"] == pytest.approx([spacing] * 2)


def test_the_api_analyses_a_bare_picture_only_with_a_stated_spacing(analyzer, tmp_path):
    image = images.study()[L_CC]
    [bare] = images.save([classes.like_a_converted_picture(image)], tmp_path)
    assert analyzer.analyze(bare) == []
    [result] = analyzer.analyze(bare, spacing=float(image.ImagerPixelSpacing[0]))
    [expected] = analyzer.analyze(*images.save([image], tmp_path))
    [mark], [expected_mark] = (each.findings["images"][0]["candidates"] for each in (result, expected))
    assert mark["outline"] == expected_mark["outline"]


@pytest.mark.parametrize("spacing", [70, 0, float("nan"), (0.1, 0.1, 0.1), "0.1"])
def test_a_spacing_that_is_none_is_a_mistake(analyzer, tmp_path, spacing):
    with pytest.raises(UserError, match="spacing must be"):
        analyzer.analyze(tmp_path, spacing=spacing)


def test_the_training_table_states_what_a_header_lacks_and_takes_a_capture_as_a_mask(tmp_path):
    image = images.study()[L_MLO]
    drawn = cv2.circle(np.zeros(images.SMALL, np.uint8), (100, 300), 20, 255, -1)
    stored = [classes.like_a_converted_picture(image), image, classes.capture(images.with_pixels(image, drawn, 8))]
    bare, whole, mask = (path.name for path in images.save(stored, tmp_path))
    rows = [f"{name},train,1,R,MLO,0.3,0.35,lesion,{mask}" for name in (bare, whole)]
    header = "image,split,patient,laterality,view,row_mm,column_mm,finding,lesion_mask"
    (tmp_path / "table.csv").write_text("\n".join([header, *rows]))
    stated, own = map(load, read_cases(tmp_path / "table.csv"))
    assert (stated.spacing, stated.case.laterality, stated.is_mlo) == ((0.3, 0.35), "R", True)
    assert stated.lesions()[0].centre == pytest.approx((100.5 * 0.35, 300.5 * 0.3))
    assert (own.spacing, own.case.laterality) == (pytest.approx(tuple(image.ImagerPixelSpacing)), "L")
