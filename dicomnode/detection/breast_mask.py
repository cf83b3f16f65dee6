"""Telling the breast from air, labels and film borders."""

import cv2
import numpy as np

from dicomnode.detection.outlines import largest_contour
from dicomnode.errors import NotAnalysable

_LEVELS = (0.06, 0.008)  # of the grey range
_MOST_GROWTH = 1.35
_OPENING_MM = 7.0  # wider than lettering and film borders
_SMALLEST_BREAST_MM2 = 500.0


def find_breast(pixels: np.ndarray, spacing_mm: float) -> np.ndarray:
    """A mask of zeros and ones, without holes."""
    smooth = cv2.blur(pixels, (3, 3))
    air, dense = np.percentile(smooth, (2, 99))
    mask, with_dark_fat = (_largest_region(smooth > air + level * (dense - air), spacing_mm) for level in _LEVELS)
    area = cv2.countNonZero(mask)
    if area * spacing_mm**2 < _SMALLEST_BREAST_MM2:
        raise NotAnalysable("no breast was found in the image")
    # A hard window leaves fat nearly black. Where the low level takes in much more, it has reached fog or noise.
    return with_dark_fat if cv2.countNonZero(with_dark_fat | mask) < _MOST_GROWTH * area else mask


def _largest_region(is_tissue: np.ndarray, spacing_mm: float) -> np.ndarray:
    tissue = is_tissue.view(np.uint8)
    opened = cv2.morphologyEx(
        tissue, cv2.MORPH_OPEN, disc(_OPENING_MM / 2 / spacing_mm), borderType=cv2.BORDER_CONSTANT, borderValue=0
    )
    if (contour := largest_contour(opened)) is None:
        return opened
    core = cv2.fillPoly(np.zeros_like(tissue), [contour], 1)
    # The opening rounds off the nipple and the corners at the chest wall: give those back.
    return core | (cv2.dilate(core, disc(1.6 / spacing_mm)) & tissue)


def is_chest_wall_on_left(mask: np.ndarray) -> bool:
    """A breast is tallest at the chest wall. The mask is cropped to the breast's box."""
    heights = mask.sum(axis=0, dtype=np.int64)
    return bool(heights @ np.linspace(1, -1, len(heights)) >= 0)


def disc(radius: float) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(radius) + 1,) * 2)
