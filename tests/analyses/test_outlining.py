import numpy as np
import pytest

from dicomnode.analyses.analysis import DecodedImage
from dicomnode.analyses.masses.outlining import outline_finely
from dicomnode.demo import phantom
from tests.harness.exams import disc


class SeesBrightness:
    def logits_of_batch(self, images):
        middles = (images.max((1, 2), keepdims=True) + np.median(images, (1, 2), keepdims=True)) / 2
        return 20 * (images - middles)[:, None]


@pytest.fixture(scope="module")
def pixels():
    return phantom.draw("CC", with_mass=False, seed=1).pixels.astype(np.float32)


@pytest.mark.parametrize("seed", range(6))
def test_a_loose_outline_is_drawn_tight_and_in_place(pixels, seed):
    rng = np.random.default_rng(seed)
    (x, y), radius, spacing = (
        rng.uniform(50, 80, 2) + np.array([0, 50]),
        rng.uniform(2.5, 12),
        rng.uniform(0.17, 0.23, 2),
    )
    rows, columns = (np.indices(pixels.shape) + 0.5) * spacing[:, None, None]
    spotted = np.where(np.hypot(columns - x, rows - y) < radius, np.float32(1.5), pixels)
    if seed % 2:
        spotted, x = spotted[:, ::-1].copy(), pixels.shape[1] * spacing[1] - x
    fine = DecodedImage(spotted, tuple(spacing), False).refined(0.2)
    faint = disc(x + 30, y, 0.01)
    drawn, untouched = outline_finely([disc(x + 1, y - 1, 0.8, 1.4 * radius), faint], fine, SeesBrightness())
    assert drawn.centre == pytest.approx((x, y), abs=0.12)
    assert drawn.long_axis_mm == pytest.approx(2 * radius, rel=0.05, abs=0.5)
    assert (drawn.certainty, untouched) == (0.8, faint)


def test_the_fine_breast_holds_nothing_from_beside_it(pixels):
    labelled = pixels.copy()
    labelled[60:90, 480:560] = 1
    plain, other = (DecodedImage(each, (0.2, 0.2), False).refined(0.2) for each in (pixels, labelled))
    assert other.spacing == (0.2, 0.2)
    assert np.array_equal(plain.pixels, other.pixels)
