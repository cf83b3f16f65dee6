"""Square close-ups of a place in a breast, scaled to its size, and the way back from their maps to an outline."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from dicomnode.findings import Finding, Outline, Point
from dicomnode.imaging import outlines
from dicomnode.imaging.energy_bands import HIGHEST, LOWEST
from dicomnode.imaging.preprocessing import Breast

SIDE = 128
_NEARNESS = np.exp(-(np.linspace(-1.5, 1.5, SIDE, dtype=np.float32) ** 2))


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


def levelled(pixels: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    """A close-up on the networks' scale of grey, which the tissue near its middle sets."""
    weights = np.outer(_NEARNESS, _NEARNESS) * tissue + 1e-9
    pixels = pixels - np.average(pixels, weights=weights)
    deviation = np.sqrt(np.average(pixels**2, weights=weights)) or 1
    return np.where(tissue, (0.8 * pixels / deviation).clip(LOWEST + 0.1, HIGHEST), LOWEST).astype(np.float32)


def levelled_close_up(pixels: np.ndarray, tissue: np.ndarray, view: np.ndarray) -> np.ndarray:
    return levelled(close_up(pixels, view, 0), close_up(tissue, view, 0))


def to_image_mm(points: np.ndarray, view: np.ndarray, breast: Breast) -> Outline:
    return breast.to_image_mm((points - 0.5 - view[:, 2]) @ np.linalg.inv(view[:, :2]).T + 0.5)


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
    drawn = outlines.describe(to_image_mm(polygon, view, breast), candidate.certainty, candidate.centre)
    return drawn.model_copy(update={"suspicion": candidate.suspicion})
