"""Between masks and polygons. Polygon coordinates count from the corner of the first pixel."""

import math

import cv2
import numpy as np
from scipy.spatial.distance import pdist

from dicomnode.findings import Finding, Outline, Spacing

_FARTHEST_FROM_PEAK_MM = 15.0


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
    """Ones where a pixel's centre is inside, by the even-odd rule. A centre on a top or left edge is inside."""
    # OpenCV also paints every pixel that an edge touches, so find where the edges cross each row of centres.
    rows, columns = shape
    start = np.asarray(polygon, np.float64) - 0.5
    end = np.roll(start, -1, axis=0)
    runs_down = (start[:, 1] < end[:, 1])[:, None]
    upper, lower = np.where(runs_down, start, end), np.where(runs_down, end, start)
    first, stop = (np.ceil(each[:, 1]).clip(0, rows).astype(np.int64) for each in (upper, lower))
    counts = stop - first
    row = np.arange(counts.sum()) + np.repeat(stop - counts.cumsum(), counts)
    (x, y), (width, height) = (np.repeat(each, counts, axis=0).T for each in (upper, lower - upper))
    column = np.ceil(x + (row - y) * width / height).clip(0, columns).astype(np.int64)
    # Read row by row, the mask changes between 0 and 1 at each crossing.
    runs = np.diff(np.sort(row * columns + column), prepend=0, append=rows * columns)
    return np.repeat((np.arange(len(runs)) % 2).astype(np.uint8), runs).reshape(shape)


def fill_outline(outline: Outline, shape: tuple[int, ...], spacing: Spacing) -> np.ndarray:
    return fill(np.array(outline) / spacing[::-1], shape)


def circle(radius: float, corners: int = 12) -> np.ndarray:
    angles = np.arange(corners) * np.pi / (corners / 2)
    return radius * np.column_stack([np.cos(angles), np.sin(angles)])


def contains(outline: Outline, point: tuple[float, float]) -> bool:
    return cv2.pointPolygonTest(np.array(outline, np.float32), point, measureDist=False) >= 0


def describe(outline: Outline, certainty: float, peak: tuple[float, float]) -> Finding:
    """The centre is the outline's centre of mass, unless that lies off a crooked or sprawling region."""
    moments = cv2.moments(np.array(outline, np.float32))
    centre = (round(moments["m10"] / moments["m00"], 2), round(moments["m01"] / moments["m00"], 2))
    is_central = contains(outline, centre) and math.dist(centre, peak) <= _FARTHEST_FROM_PEAK_MM
    return Finding(
        certainty=certainty,
        centre=centre if is_central else peak,
        outline=outline,
        long_axis_mm=round(float(pdist(outline).max()), 1),
        area_mm2=round(moments["m00"], 1),
    )
