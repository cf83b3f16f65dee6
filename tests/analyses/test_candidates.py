import numpy as np
import pytest
from scipy.special import logit

from dicomnode.analyses.masses.candidates import MOST_CANDIDATES, find_candidates
from dicomnode.imaging.preprocessing import Breast

SHAPE = (400, 400)
BREAST = Breast(np.zeros(SHAPE), np.ones(SHAPE, np.uint8), (0.4, 0.4), np.s_[0:400, 0:400], SHAPE, False)


def candidates_of(*discs):
    """From (x, y, radius, height) in mm."""
    y, x = (np.indices(SHAPE) + 0.5) * 0.4
    layers = [
        height * np.clip(1.2 - 0.2 * (r := np.hypot(x - a, y - b) / radius), 0, 1.2) / 1.2 * (r < 1)
        for a, b, radius, height in discs
    ]
    return find_candidates(logit(np.max(layers, 0).clip(1e-4))[None].astype(np.float32), BREAST, 0.5)


def test_a_disc_gives_its_centre_and_size():
    [found] = candidates_of((60, 90, 8, 0.9))
    assert found.centre == pytest.approx((60, 90), abs=0.2)
    assert found.long_axis_mm == pytest.approx(16, abs=0.7)
    assert found.area_mm2 == pytest.approx(np.pi * 64, rel=0.04)


@pytest.mark.parametrize(("distance", "count"), [(13, 1), (17, 2)])
def test_peaks_within_15_mm_are_one_candidate(distance, count):
    found = candidates_of((60, 60, 4, 0.6), (60 + distance, 60, 4, 0.9))
    assert len(found) == count
    assert found[0].centre == pytest.approx((60 + distance, 60), abs=0.3)


def test_distant_peaks_on_one_component_are_one_candidate():
    assert len(candidates_of((60, 60, 14, 0.9), (82, 60, 14, 0.8))) == 1


def test_the_peaks_of_one_large_mass_do_not_use_up_the_candidates():
    lobes = [(x, y, 13, 0.9) for x in (30, 48, 66) for y in (30, 48, 66)]
    assert [each.long_axis_mm > 50 for each in candidates_of(*lobes, (130, 130, 5, 0.5))] == [True, False]


def test_there_are_eight_candidates_at_most():
    grid = [(x, y, 4, 0.5) for x in range(20, 150, 30) for y in range(20, 150, 30)]
    assert len(candidates_of(*grid)) == MOST_CANDIDATES
