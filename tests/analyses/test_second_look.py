import numpy as np
import pytest
from scipy.special import expit, logit

from dicomnode.analyses.masses.candidates import find_candidates
from dicomnode.analyses.masses.second_look import MOST_LOOKS, look_again
from dicomnode.imaging.preprocessing import Breast
from dicomnode.inference.fixed_input import FixedInput

SHAPE = (400, 300)


class SeesBrightness:
    def logits_of_batch(self, images):
        return np.stack([images, images], axis=1)


def looked_at(discs, mirrored=False):
    """From (column, row, radius) in pixels. Returns the candidates before and after."""
    y, x = np.indices(SHAPE) + 0.5
    logits = np.max([radius - np.hypot(x - a, y - b) for a, b, radius in discs], axis=0).astype(np.float32) / 2
    pixels = logits.clip(-3, 3)
    breast = Breast(pixels, np.ones(SHAPE, np.uint8), (0.4, 0.4), np.s_[10:410, 25:325], (420, 350), mirrored)
    first = find_candidates(np.minimum(logits, 2 + logits / 100).clip(-9)[None], breast, 0.5)
    return first, look_again(first, logits, breast, SeesBrightness(), 0.5)


@pytest.mark.parametrize("seed", range(10))
def test_an_outline_from_a_close_up_lands_where_the_lesion_is(seed):
    rng = np.random.default_rng(seed)
    column, row, radius, mirrored = *rng.uniform(80, 220, 2), rng.uniform(12, 70), seed % 2
    [before], [after] = looked_at([(column, row, radius)], mirrored)
    assert after.outline != before.outline
    assert after.centre == pytest.approx((0.4 * (325 - column if mirrored else 25 + column), 0.4 * (10 + row)), abs=0.2)
    assert after.long_axis_mm == pytest.approx(0.8 * radius, rel=0.06)
    assert after.certainty == pytest.approx(expit((logit(before.certainty) + 3) / 2), abs=0.01)


def test_a_lesion_larger_than_any_close_up_keeps_its_first_outline():
    before, after = looked_at([(150, 200, 145)])
    assert after[0].outline == before[0].outline


def test_candidates_that_get_no_second_look_stay_as_they_are():
    before, after = looked_at([(x, y, 12) for x in (70, 220) for y in (60, 200, 340)])
    assert len(after) == len(before) == 6
    assert [each in after for each in before] == [False] * MOST_LOOKS + [True] * (6 - MOST_LOOKS)


@pytest.mark.parametrize("zoom", [1, 4])
@pytest.mark.parametrize("width", [8, 50, 200])
def test_a_strip_at_the_chest_wall_comes_back_from_the_fixed_input_as_wide_as_it_was(zoom, width):
    fixed, strip = FixedInput((256, 160), zoom), np.broadcast_to(np.arange(310) < width, (530, 310))
    assert (fixed.restored(fixed.of(strip), strip.shape) > 0.5).sum(axis=1).tolist() == [width] * 530
