"""Square close-ups of a candidate, scaled to its size, and the way back from their maps to an outline."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from dicomnode.analyses.masses.candidates import describe
from dicomnode.findings import Finding, Point
from dicomnode.imaging import outlines
from dicomnode.imaging.energy_bands import LOWEST
from dicomnode.imaging.preprocessing import Breast

SIDE = 128


@dataclass(frozen=True)
class Framing:
    """How much a close-up shows. A view is the affine matrix from the breast's grid to the close-up."""

    diameters: float
    least_mm: float
    most_mm: float

    def view(self, breast: Breast, centre: Point, diameter_mm: float) -> np.ndarray:
        zoom = SIDE * breast.spacing[0] / np.clip(self.diameters * diameter_mm, self.least_mm, self.most_mm)
        x, y = np.subtract(breast.from_image_mm(centre), 0.5)
        return np.array([[zoom, 0, (SIDE - 1) / 2 - zoom * x], [0, zoom, (SIDE - 1) / 2 - zoom * y]])

    def view_of(self, breast: Breast, candidate: Finding) -> np.ndarray:
        return self.view(breast, candidate.centre, 2 * math.sqrt(candidate.area_mm2 / math.pi))


def close_up(pixels: np.ndarray, view: np.ndarray, outside: float = LOWEST) -> np.ndarray:
    return cv2.warpAffine(pixels, view, (SIDE, SIDE), borderValue=outside)


def middle_region(inside: np.ndarray) -> np.ndarray:
    """The region that holds the close-up's middle, down to half the map's height there."""
    middle = (SIDE // 2, SIDE // 2)
    _, labels = cv2.connectedComponents((inside > inside[middle] / 2).view(np.uint8))
    return np.asarray((labels == labels[middle]) & (labels > 0))


def redrawn(candidate: Finding, region: np.ndarray, view: np.ndarray, breast: Breast) -> Finding:
    """The earlier outline stays if the region is empty, or does not fit in the close-up."""
    polygon = outlines.trace(region, 0.5)
    if polygon is None or polygon.min() <= 0 or polygon.max() >= SIDE:
        return candidate
    outline = breast.to_image_mm((polygon - 0.5 - view[:, 2]) / view[0, 0] + 0.5)
    return describe(outline, candidate.certainty, candidate.centre)
