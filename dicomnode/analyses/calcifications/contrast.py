"""Fine detail in units of the local noise, which makes detectors, doses and bit depths look alike."""

import cv2
import numpy as np

from dicomnode.imaging.preprocessing import Breast

_BACKGROUND, _GRAIN, _NEIGHBOURHOOD = (15, 15), (3, 3), (41, 41)  # pixels
_RIM_MM = 1.6  # the step at the skin and at the image's edge is no detail
_LEAST_NOISE = 0.3  # of the breast's usual noise: saturated tissue has none of its own


def grain(pixels: np.ndarray) -> np.ndarray:
    return cv2.absdiff(pixels, cv2.blur(pixels, _GRAIN))


def inner_mask(breast: Breast) -> np.ndarray:
    side = 2 * round(_RIM_MM / breast.spacing[0]) + 1
    return cv2.erode(breast.mask, np.ones((side, side), np.uint8), borderValue=0)


def usual_noise(pixels: np.ndarray, inner: np.ndarray) -> float:
    return cv2.mean(grain(pixels), inner)[0]


def contrast(pixels: np.ndarray, inner: np.ndarray, usual: float) -> np.ndarray:
    """It works in place, since a new array of this size costs more than the arithmetic."""
    noise = grain(pixels)
    # Specks must not count as noise, or a crowded cluster would hide itself.
    noise = cv2.blur(np.minimum(noise, 4 * usual, out=noise), _NEIGHBOURHOOD)
    noise += _LEAST_NOISE * usual + 1e-12
    noise *= 3
    ratio = pixels - cv2.blur(pixels, _BACKGROUND)
    ratio /= noise
    damping = np.abs(ratio, out=noise)
    damping /= 2
    damping += 1
    ratio /= np.sqrt(damping, out=damping)
    ratio *= inner
    return ratio
