import csv
from functools import cache

import cv2
import numpy as np
import pytest

from dicomnode.demo import phantom
from dicomnode.imaging.resampling import resample
from dicomnode.reading.mammogram import read_mammogram
from dicomnode.training.metrics.stress import detect_changed
from tests.harness import images
from tests.imaging import alterations as change
from tests.imaging.alterations import altered
from tests.imaging.measure_check import MM, cause

PARTLY_CAUGHT = (change.noisy_band, change.blank_tile, change.shifted_rows)
CAUSES = {
    change.band: "a part of the breast is missing",
    change.dead_line: "a part of the breast is missing",
    change.blank_end: "a part of the breast is missing",
    change.repeated_row: "a part of the breast is missing",
    change.striped_rows: "a part of the breast is missing|noise",
    change.swapped_bytes: "noise",
    change.negative: "negative",
    change.hard_window: "saturated",
    change.two_breasts: "second breast|two breasts|displaced",
    change.implant: "implant",
    change.chest: "chest|displaced",
    change.phantom: "phantom",
    change.noise: "noise|no outline|chest|no breast",
    change.flat_field: "flat field",
}


def by_name(alteration):
    return alteration.__name__


@cache
def drawn(seed):
    pixels = phantom.draw(("CC", "MLO")[seed % 2], with_mass=True, seed=seed % 2).pixels
    return resample(pixels, (phantom.SPACING_MM,) * 2, MM)[0]


@pytest.mark.parametrize("fault", CAUSES, ids=by_name)
def test_a_fault_is_named_by_its_cause(fault):
    for seed in range(4):
        found = cause(altered(fault, drawn(seed % 2), MM, seed))
        assert found and any(words in found for words in CAUSES[fault].split("|")), (seed, found)


@pytest.mark.parametrize("fault", PARTLY_CAUGHT, ids=by_name)
def test_faults_that_may_resemble_tissue_or_metal_are_often_named(fault):
    assert sum(bool(cause(altered(fault, drawn(seed % 2), MM, seed))) for seed in range(15)) >= 5


@pytest.mark.parametrize("variety", change.VARIETY, ids=by_name)
def test_everyday_variety_is_accepted(variety):
    assert [cause(altered(variety, drawn(seed % 2), MM, seed)) for seed in range(6)] == [None] * 6


@pytest.mark.parametrize("value", [0, 0.4, 1])
@pytest.mark.parametrize("part", [np.s_[:, 30:40], np.s_[:, 70:], np.s_[810:820], np.s_[780:]])
def test_blank_lines_near_the_chest_wall_or_the_lower_edge_are_named(part, value):
    pixels = drawn(1).copy()
    pixels[part] = value
    assert cause(pixels)


def test_black_behind_the_chest_wall_is_padding_and_grey_is_not():
    assert cause(np.pad(drawn(0), ((0, 0), (100, 0)))) is None
    assert "columns" in cause(np.pad(drawn(0), ((0, 0), (100, 0)), constant_values=0.5))


def test_an_image_on_its_side_is_named():
    assert cause(np.ascontiguousarray(drawn(0).T))


@pytest.mark.parametrize("spacing_mm", [0.2, 0.5, 0.8])
def test_the_spacing_of_the_networks_does_not_decide(spacing_mm):
    assert cause(drawn(1), searched_at_mm=spacing_mm) is None
    assert "negative" in cause(altered(change.negative, drawn(1), MM, 0), searched_at_mm=spacing_mm)


@pytest.mark.filterwarnings("error")
def test_blocks_are_named_and_no_size_gives_a_warning():
    rng = np.random.default_rng(0)
    for _ in range(100):
        blocks = rng.random(rng.integers(1, 6, 2), np.float32).round(1)
        size = rng.integers(1, 500, 2)
        found = cause(cv2.resize(blocks, size.tolist(), interpolation=cv2.INTER_NEAREST))
        assert found or size.min() * MM < 50  # in a smaller image, every line is near the edge


def test_a_refused_image_is_named_in_the_findings(analyzer, tmp_path):
    sound, other = images.study()[images.L_MLO], images.study()[images.L_CC]
    values = images.pixels(other).copy()
    values[250:260] = 0
    damaged = images.with_pixels(other, values, StudyInstanceUID=sound.StudyInstanceUID)
    [result] = analyzer.analyze(*images.save([sound, damaged], tmp_path))
    assert "rows of the image are blank" in str(result.findings)


def test_a_stress_run_counts_a_refused_image_as_without_marks(detector):
    outcomes = detect_changed(detector.detect, "gamma 0.6", 1 - drawn(0), (MM, MM), is_mlo=False)
    assert (outcomes["masses"].findings, outcomes["masses"].reason) == ([], None)


@images.needs_shared
def test_real_mammograms_are_accepted():
    vendor = read_mammogram(images.SHARED / "dicom/ge-essential-rmlo.dcm", 0.3)
    assert cause(vendor.pixels, vendor.spacing) is None
    folder = images.SHARED / "mammograms"
    rows = [row for row in csv.DictReader((folder / "images.csv").read_text().splitlines()) if row["split"] != "test"]
    causes = {
        row["image"]: cause(cv2.imread(str(folder / row["image"]), 0), (float(row["row_mm"]), float(row["column_mm"])))
        for row in rows[::20]
    }
    assert causes == dict.fromkeys(causes)
