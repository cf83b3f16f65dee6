"""Energy band normalisation (Philipsen et al. 2015), which evens out vendors' contrast and sharpness."""

import cv2
import numpy as np

from dicomnode.errors import NotAnalysable

BAND_SIGMAS_MM = (0.4, 0.8, 1.6, 3.2, 6.4)
LOWEST, HIGHEST = -3.0, 5.0
_LOW_PASS_DEVIATION = 0.5
_SKIN_MARGIN_MM = 5.0
_MOST_FLAT = 0.5  # of the breast's area


def _split_bands(pixels: np.ndarray, mask: np.ndarray, spacing_mm: float) -> list[np.ndarray]:
    """The bands from fine to coarse, then the low-pass. They add up to the image inside the mask."""
    # Blurring the mask alongside keeps the step at the skin line out of the bands.
    weight: np.ndarray = mask.astype(np.float32)
    weighted, previous, bands = pixels * weight, pixels, []
    for sigma_mm in BAND_SIGMAS_MM:
        weighted, weight = (cv2.GaussianBlur(each, (0, 0), sigma_mm / spacing_mm) for each in (weighted, weight))
        blurred = weighted / np.maximum(weight, 1e-6)
        bands.append(previous - blurred)
        previous = blurred
    return [*bands, previous]


def _band_statistics(bands: list[np.ndarray], mask: np.ndarray, spacing_mm: float) -> np.ndarray:
    """Each band's mean and standard deviation, away from the skin."""
    depth = cv2.distanceTransform(np.pad(mask, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    inner = (depth >= min(_SKIN_MARGIN_MM / spacing_mm, depth.max() / 2)).view(np.uint8)
    return np.array([np.ravel(cv2.meanStdDev(band, mask=inner)) for band in bands])


class Bands:
    """A breast's bands. Networks that were fitted to different references share them."""

    def __init__(self, pixels: np.ndarray, mask: np.ndarray, spacing_mm: float) -> None:
        self._bands, self._mask = _split_bands(pixels, mask, spacing_mm), mask
        means, self.deviations = _band_statistics(self._bands, mask, spacing_mm).T
        self._level = means[-1]

    def normalised(self, references: tuple[float, ...]) -> np.ndarray:
        is_flat = np.abs(self._bands[0][self._mask > 0]) <= 1e-5 * abs(self._level)
        if is_flat.mean() > _MOST_FLAT or self.deviations.min() <= 0:
            raise NotAnalysable("the bright part of the image is flat: it is blank, saturated or shown as a negative")
        gains = np.array([*references, _LOW_PASS_DEVIATION]) / self.deviations
        total = np.full_like(self._bands[0], -self._level * gains[-1])
        for band, gain in zip(self._bands, gains, strict=True):
            total += band * np.float32(gain)
        return np.where(self._mask, total.clip(LOWEST, HIGHEST), np.float32(LOWEST))
