import cv2
import numpy as np
import pytest

from dicomnode.demo import phantom
from dicomnode.errors import NotAnalysable
from dicomnode.imaging import outlines
from dicomnode.imaging.breast_mask import find_breast, is_chest_wall_on_left
from dicomnode.imaging.preprocessing import Preprocessing, preprocess
from dicomnode.imaging.resampling import resample

SETTINGS = Preprocessing(band_references=(0.12, 0.13, 0.16, 0.23, 0.37))
SPACING = (0.2, 0.2)


@pytest.fixture(scope="module")
def pixels():
    return phantom.draw("CC", with_mass=True, seed=1).pixels.astype(np.float32)


@pytest.mark.parametrize("seed", range(10))
def test_resampling_keeps_a_spot_in_place(seed):
    rng = np.random.default_rng(seed)
    spacing, shape = rng.uniform(0.05, 0.35, 2), rng.integers(500, 900, 2)
    spot = rng.uniform(0.3, 0.7, 2) * shape * spacing
    centres = (np.indices(shape) + 0.5) * spacing[:, None, None]
    image = np.exp(-((centres - spot[:, None, None]) ** 2).sum(0) / 4).astype(np.float32)
    small, new_spacing = resample(image, tuple(spacing), 0.4)
    found = ((np.indices(small.shape) + 0.5) * small).sum((1, 2)) / small.sum() * new_spacing
    assert found == pytest.approx(spot, abs=0.03)


def test_gain_and_offset_do_not_matter(pixels):
    plain, other = (preprocess(each, SPACING, SETTINGS).pixels for each in (pixels, 900 * pixels + 300))
    assert np.abs(plain - other).mean() < 0.002


def test_sharpening_is_mostly_undone(pixels):
    sharpened = (pixels + 1.5 * (pixels - cv2.GaussianBlur(pixels, (0, 0), 5))) * (pixels > 0)
    energies = [
        cv2.Laplacian(preprocess(each, SPACING, SETTINGS).pixels, -1)[200:300, 50:200].std()
        for each in (pixels, sharpened)
    ]
    assert energies[1] / energies[0] == pytest.approx(1, abs=0.15)


def test_a_mirrored_image_gives_the_same_breast(pixels):
    left, right = (preprocess(each, SPACING, SETTINGS) for each in (pixels, pixels[:, ::-1].copy()))
    assert (left.mirrored, right.mirrored) == (False, True)
    assert np.allclose(left.pixels, right.pixels, atol=1e-3)
    [(x, _)], [(mirrored_x, _)] = (each.to_image_mm(np.array([[40.0, 50.0]])) for each in (left, right))
    assert x + mirrored_x == pytest.approx(pixels.shape[1] * 0.2)


def test_a_burned_in_label_is_left_out(pixels):
    labelled = pixels.copy()
    labelled[30:110, 700:880] = 1
    assert preprocess(labelled, SPACING, SETTINGS).box == preprocess(pixels, SPACING, SETTINGS).box


def test_fat_that_a_hard_window_left_nearly_black_is_still_breast(pixels):
    inside = pixels > 0
    windowed = np.where(inside, (pixels - np.percentile(pixels[inside], 20)).clip(0.01), 0).astype(np.float32)
    assert preprocess(windowed, SPACING, SETTINGS).mask.sum() > 0.97 * preprocess(pixels, SPACING, SETTINGS).mask.sum()


def test_islands_of_tissue_in_black_fat_are_breast(pixels):
    rows, columns = np.indices(pixels.shape)
    is_strand = (rows % 24 < 8) | (columns > 400)
    assert find_breast(pixels * is_strand, 0.2).sum() > 0.95 * find_breast(pixels, 0.2).sum()


@pytest.mark.parametrize("step", [1, -1])
def test_the_chest_wall_of_a_fogged_film_is_found_by_brightness(pixels, step):
    assert is_chest_wall_on_left(pixels[:, ::step] + 0.1, np.ones(pixels.shape, np.uint8)) == (step == 1)


def test_the_papers_order_gives_a_like_image_from_0_to_1(pixels):
    paper = SETTINGS.model_copy(update={"normalise_before_resampling": True, "unit_range": True})
    ours, theirs = (preprocess(pixels, SPACING, settings).pixels for settings in (SETTINGS, paper))
    assert -1e-6 <= theirs.min() < theirs.max() <= 1
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.97


@pytest.mark.parametrize("spoil", [np.zeros_like, lambda pixels: 1 - pixels, lambda pixels: pixels > 0])
def test_blank_negative_and_saturated_images_are_not_analysed(pixels, spoil):
    with pytest.raises(NotAnalysable):
        preprocess(spoil(pixels).astype(np.float32), SPACING, SETTINGS)


def test_a_traced_outline_covers_its_region():
    disc = cv2.circle(np.zeros((80, 90), np.uint8), (50, 30), 20, 1, cv2.FILLED)
    polygon = outlines.trace(disc, 0.5)
    assert (polygon.min(0) + polygon.max(0)) / 2 == pytest.approx((50.5, 30.5), abs=0.3)
    assert cv2.contourArea(polygon.astype(np.float32)) == pytest.approx(disc.sum(), rel=0.02)
