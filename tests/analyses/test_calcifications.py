"""The shipped network, on drawn tissue."""

import math

import cv2
import numpy as np
import pytest

from dicomnode.demo import phantom
from dicomnode.findings import DEFAULT_POINT
from dicomnode.imaging.resampling import halve_towards
from dicomnode.training.calcifications import detectors, simulation
from tests.harness.views import marked

SPACING = (0.1, 0.1)


@pytest.fixture(scope="module")
def drawn():
    return phantom.draw("CC", with_mass=False, seed=5)


def fine(drawn, with_cluster):
    enlarged = cv2.resize(drawn.pixels.astype(np.float32), None, fx=2, fy=2)
    return phantom.with_fine_detail(enlarged, 0.1, drawn.cluster_mm if with_cluster else None, seed=1)


def marks(detector, pixels, spacing=SPACING, point=DEFAULT_POINT):
    return marked(detector.detect(pixels, spacing, False, only="calcifications"), point)


@pytest.mark.parametrize("step", [1, -1])
def test_a_cluster_has_its_place_its_size_and_its_specks(detector, drawn, step):
    pixels = fine(drawn, with_cluster=True)[:, ::step].copy()
    [cluster] = marks(detector, pixels)
    x, y = drawn.cluster_mm
    assert math.dist(cluster.centre, (x if step == 1 else 180 - x, y)) < 2
    assert 6 < cluster.long_axis_mm < 16
    assert 10 <= len(cluster.specks) <= 20
    added = pixels - fine(drawn, with_cluster=False)[:, ::step]
    assert np.mean([added[int(speck.y * 10), int(speck.x * 10)] > 0.02 for speck in cluster.specks]) > 0.8


@pytest.mark.parametrize("change", detectors.CHANGES)
def test_other_detectors_give_the_cluster_and_nothing_else(detector, drawn, change):
    changed = halve_towards(*detectors.CHANGES[change](fine(drawn, with_cluster=True), SPACING), 0.15)
    found = marks(detector, *changed, "specific")  # the manual's claim is for 0.1 false marks an image
    assert [math.dist(each.centre, drawn.cluster_mm) < 3 for each in found] == [True]


def scattered(rng, side, spacing_mm):
    return simulation.specks(rng, side, rng.uniform(0, side, (4, 2)), 15, spacing_mm)[0]


@pytest.mark.parametrize("kind", [simulation.coarse, simulation.vascular, scattered])
def test_benign_calcifications_get_no_mark(detector, drawn, kind):
    pixels, rng = fine(drawn, with_cluster=False), np.random.default_rng(0)
    for top in range(700, 1500, 300):
        pixels[top : top + 300, 200:500] += 0.005 * kind(rng, 300, 0.1)
    assert marks(detector, pixels) == []


def test_a_coarse_image_is_declined_and_its_masses_are_still_searched(detector, drawn):
    outcomes = detector.detect(drawn.pixels, (0.2, 0.2), False)
    assert (outcomes["calcifications"].is_declined, outcomes["masses"].reason) == (True, None)
