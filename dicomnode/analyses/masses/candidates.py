"""From the lesion network's maps to candidates."""

import math
from collections.abc import Iterator

import cv2
import numpy as np
from scipy.special import expit

from dicomnode.findings import Finding
from dicomnode.imaging import outlines
from dicomnode.imaging.preprocessing import Breast

CLUSTER_RADIUS_MM = 15.0
MOST_CANDIDATES = 8
_PEAK_BLUR_MM = 1.2
_LOWEST_PEAK = 0.005
_FAINTEST_MARK = 0.15  # below this peak, only the weakest operating point gives a mark
_LARGEST_RADIUS_MM = 50.0


def find_peaks(probability: np.ndarray, breast: Breast) -> Iterator[tuple[int, int, float]]:
    """Row, column and height of the peaks from the highest down, none within 15 mm of a higher one."""
    spacing_mm = breast.spacing[0]
    smooth = cv2.GaussianBlur(probability, (0, 0), _PEAK_BLUR_MM / spacing_mm) * breast.mask
    is_peak = (smooth == cv2.dilate(smooth, np.ones((3, 3), np.uint8))) & (smooth > _LOWEST_PEAK)
    return cluster(np.argwhere(is_peak), smooth[is_peak], spacing_mm)


def cluster(points: np.ndarray, heights: np.ndarray, spacing_mm: float) -> Iterator[tuple[int, int, float]]:
    while len(points):
        best = heights.argmax()
        yield int(points[best, 0]), int(points[best, 1]), float(heights[best])
        distant = np.linalg.norm(points - points[best], axis=1) * spacing_mm > CLUSTER_RADIUS_MM
        points, heights = points[distant], heights[distant]


def find_candidates(
    logits: np.ndarray, breast: Breast, outline_level: float, searched: np.ndarray | None = None
) -> list[Finding]:
    """Candidates whose certainty is still the raw peak. Peaks on one connected component are one candidate."""
    probabilities = expit(logits)
    candidates: list[Finding] = []
    for row, column, height in find_peaks(probabilities[-1], breast):
        if searched is not None and not searched[row, column]:
            continue
        [peak] = breast.to_image_mm(np.array([[column + 0.5, row + 0.5]]))
        if any(outlines.contains(stronger.outline, peak) for stronger in candidates):
            continue
        outline = breast.to_image_mm(component_outline(probabilities[0], breast, row, column, outline_level))
        candidate = outlines.describe(outline, height, peak)
        candidates = without_repeats([*candidates, candidate])
        if len(candidates) == MOST_CANDIDATES:
            break
    return candidates


def without_repeats(strongest_first: list[Finding]) -> list[Finding]:
    kept: list[Finding] = []
    for candidate in strongest_first:
        if all(math.dist(candidate.centre, stronger.centre) > CLUSTER_RADIUS_MM for stronger in kept):
            kept.append(candidate)
    return kept


def strongest(candidates: list[Finding]) -> list[Finding]:
    """Those that are worth a closer look. They come first, and still have their raw certainty."""
    return [each for each in candidates if each.certainty > _FAINTEST_MARK]


def component_outline(probability: np.ndarray, breast: Breast, row: int, column: int, level: float) -> np.ndarray:
    """The level falls with the map's height at the peak, so that a faint candidate has an outline too."""
    reach = round(_LARGEST_RADIUS_MM / breast.spacing[0])
    top, left = max(row - reach, 0), max(column - reach, 0)
    window = np.s_[top : row + reach, left : column + reach]
    values = probability[window] * breast.mask[window]
    seed = (row - top, column - left)
    level *= values[seed]
    _, labels, boxes, _ = cv2.connectedComponentsWithStats((values >= level).view(np.uint8))
    x, y, width, height = boxes[labels[seed], :4]
    component = np.pad((labels == labels[seed])[y : y + height, x : x + width], 1)
    polygon = outlines.trace(component, 0.5)
    assert polygon is not None  # the seed is in the component
    return polygon + (left + x - 1, top + y - 1)
