"""Telling the breast from air, labels and film borders."""

import cv2
import numpy as np

from dicomnode.errors import NotAnalysable
from dicomnode.imaging.outlines import largest_contour

_LEVELS = (0.06, 0.008)  # of the grey range
_FLAT_AIR = 0.001
_MOST_GROWTH = 1.35
_OPENING_MM = 7.0  # wider than lettering and film borders
_SMALLEST_BREAST_MM2 = 500.0
_CLOSING_MM = 5.0  # bridges the gaps between strands in black fat
_LEAST_GAIN = 1.03  # less than this is lettering near the skin


def find_breast(pixels: np.ndarray, spacing_mm: float) -> np.ndarray:
    """A mask of zeros and ones, without holes."""
    smooth = cv2.blur(pixels, (3, 3))
    air, dense = np.percentile(smooth, (2, 99))
    mask, with_dark_fat = (_largest_region(smooth > air + level * (dense - air), spacing_mm) for level in _LEVELS)
    area = cv2.countNonZero(mask)
    if area * spacing_mm**2 < _SMALLEST_BREAST_MM2:
        raise NotAnalysable("no breast was found in the image")
    # A hard window leaves fat nearly black. But the low level may also reach a film's fog, which has no skin line.
    is_air = smooth <= air + _FLAT_AIR * (dense - air)
    grew_little = cv2.countNonZero(with_dark_fat | mask) < _MOST_GROWTH * area
    mask = with_dark_fat if grew_little or _ends_at_a_skin_line(with_dark_fat, is_air, spacing_mm) else mask
    # A harder window leaves only strands, and islands of tissue that must be searched too.
    is_strand = (smooth > air + _LEVELS[-1] * (dense - air)).view(np.uint8)
    bridged = cv2.morphologyEx(is_strand, cv2.MORPH_CLOSE, disc(_CLOSING_MM / 2 / spacing_mm))
    if cv2.countNonZero(bridged) > (enough := _LEAST_GAIN * cv2.countNonZero(mask)):
        with_black_fat = _largest_region(bridged > 0, spacing_mm)
        if cv2.countNonZero(with_black_fat) > enough and _ends_at_a_skin_line(with_black_fat, is_air, spacing_mm):
            return with_black_fat
    return mask


def _ends_at_a_skin_line(mask: np.ndarray, is_air: np.ndarray, spacing_mm: float) -> bool:
    """Pure air lies all around it, and it is no rectangle of film."""
    _, _, width, height = cv2.boundingRect(mask)
    around = cv2.dilate(mask, disc(3 / spacing_mm)) > cv2.dilate(mask, disc(1.2 / spacing_mm))
    return bool(cv2.countNonZero(mask) < 0.85 * width * height and is_air[around].mean() > 0.8)


def _largest_region(is_tissue: np.ndarray, spacing_mm: float) -> np.ndarray:
    tissue: np.ndarray = is_tissue.view(np.uint8)
    opened = cv2.morphologyEx(
        tissue, cv2.MORPH_OPEN, disc(_OPENING_MM / 2 / spacing_mm), borderType=cv2.BORDER_CONSTANT, borderValue=0
    )
    if (contour := largest_contour(opened)) is None:
        return opened
    core = cv2.fillPoly(np.zeros_like(tissue), [contour], 1)
    # The opening rounds off the nipple and the corners at the chest wall: give those back.
    return core | (cv2.dilate(core, disc(1.6 / spacing_mm)) & tissue)


def is_chest_wall_on_left(pixels: np.ndarray, mask: np.ndarray) -> bool:
    """A breast is tallest at the chest wall. Both arrays are cropped to the breast's box."""
    is_whole_film = mask.mean() > 0.95  # which its fog makes it, so only brightness shows the breast's shape
    heights = (pixels > pixels.mean() if is_whole_film else mask).sum(axis=0, dtype=np.int64)
    return bool(heights @ np.linspace(1, -1, len(heights)) >= 0)


def disc(radius: float) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(radius) + 1,) * 2)
