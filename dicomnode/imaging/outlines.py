"""Between masks and polygons. Polygon coordinates count from the corner of the first pixel."""

import cv2
import numpy as np

from dicomnode.findings import Outline, Spacing

_SUBPIXEL_BITS = 4


def largest_contour(mask: np.ndarray) -> np.ndarray | None:
    """The (column, row) indices of the border pixels of the mask's largest component."""
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return max(contours, key=cv2.contourArea)[:, 0] if contours else None


def trace(values: np.ndarray, level: float, zoom: int = 2, tolerance: float = 0.3) -> np.ndarray | None:
    """The largest region above the level, as a polygon that is accurate to a part of a pixel."""
    fine = cv2.resize(values.astype(np.float32), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_LINEAR)
    # Growing by one pixel down and right turns the border pixels' indices into their outer corners.
    corners = cv2.dilate(np.pad(fine > level, (0, 1)).view(np.uint8), np.ones((2, 2), np.uint8))
    contour = largest_contour(corners)
    if contour is None:
        return None
    simplified = cv2.approxPolyDP(contour, tolerance * zoom, closed=True)[:, 0]
    return (simplified if len(simplified) >= 3 else contour) / zoom


def fill(polygon: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A mask of zeros and ones."""
    mask = np.zeros(shape, np.uint8)
    vertices = np.round((polygon - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
    return cv2.fillPoly(mask, [vertices], 1, shift=_SUBPIXEL_BITS)


def fill_outline(outline: Outline, shape: tuple[int, ...], spacing: Spacing) -> np.ndarray:
    return fill(np.array(outline) / spacing[::-1], shape)


def contains(outline: Outline, point: tuple[float, float]) -> bool:
    return cv2.pointPolygonTest(np.array(outline, np.float32), point, measureDist=False) >= 0
