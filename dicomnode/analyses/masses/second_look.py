"""A second network's opinion of the strongest candidates, from close-ups that are scaled to their size."""

import math
from typing import TYPE_CHECKING, TypeVar

import cv2
import numpy as np
from scipy.special import expit

from dicomnode.analyses.masses.candidates import describe, without_repeats
from dicomnode.findings import Finding, Point
from dicomnode.imaging import outlines
from dicomnode.imaging.energy_bands import LOWEST
from dicomnode.imaging.preprocessing import Breast
from dicomnode.inference.certainty import log_odds_of
from dicomnode.inference.predictor import Predictor

if TYPE_CHECKING:
    from torch import Tensor

SIDE = 128
MOST_LOOKS = 4
_LOWEST_PEAK = 0.12  # below this, a second look hardly ever gives a mark
_FIELD_IN_DIAMETERS = 2.4
_FIELD_MM = (40.0, 110.0)
Maps = TypeVar("Maps", np.ndarray, "Tensor")


def close_up_view(breast: Breast, centre: Point, diameter_mm: float) -> np.ndarray:
    """The affine matrix from the breast's grid to the close-up of a place given in the image's millimetres."""
    zoom = SIDE * breast.spacing[0] / np.clip(_FIELD_IN_DIAMETERS * diameter_mm, *_FIELD_MM)
    x, y = np.subtract(breast.from_image_mm(centre), 0.5)
    return np.array([[zoom, 0, (SIDE - 1) / 2 - zoom * x], [0, zoom, (SIDE - 1) / 2 - zoom * y]])


def view_of(breast: Breast, candidate: Finding) -> np.ndarray:
    return close_up_view(breast, candidate.centre, 2 * math.sqrt(candidate.area_mm2 / math.pi))


def close_up(pixels: np.ndarray, view: np.ndarray, outside: float = LOWEST) -> np.ndarray:
    return cv2.warpAffine(pixels, view, (SIDE, SIDE), borderValue=outside)


def verdicts(logits: Maps) -> Maps:
    """Log-odds that the middle of each close-up is a lesion."""
    side = logits.shape[-1]
    middle = slice(side * 7 // 16, side * 9 // 16)
    return logits[:, 1, middle, middle].mean((1, 2))


def look_again(
    candidates: list[Finding], outline_logits: np.ndarray, breast: Breast, predictor: Predictor, share: float
) -> list[Finding]:
    """Candidates come strongest first. For those that are looked at, both networks decide certainty and outline."""
    if not (views := [view_of(breast, each) for each in candidates[:MOST_LOOKS] if each.certainty > _LOWEST_PEAK]):
        return candidates
    logits = predictor.logits_of_batch(np.stack([close_up(breast.pixels, view) for view in views]))
    first_opinions = log_odds_of([each.certainty for each in candidates[: len(views)]])
    certainties = expit((1 - share) * first_opinions + share * verdicts(logits)).tolist()
    judged = []
    for candidate, certainty, view, maps in zip(candidates, certainties, views, logits, strict=False):
        inside = (expit(close_up(outline_logits, view, outside=-30)) + expit(maps[0])) * close_up(breast.mask, view, 0)
        judged.append(_redrawn(candidate.model_copy(update={"certainty": certainty}), inside, view, breast))
    return without_repeats(sorted([*judged, *candidates[len(views) :]], key=lambda each: -each.certainty))


def _redrawn(candidate: Finding, inside: np.ndarray, view: np.ndarray, breast: Breast) -> Finding:
    """The first outline stays if the new one misses the centre, or does not fit in the close-up."""
    middle = (SIDE // 2, SIDE // 2)
    _, labels = cv2.connectedComponents((inside > inside[middle] / 2).view(np.uint8))
    polygon = outlines.trace(labels == labels[middle], 0.5)
    if not labels[middle] or polygon is None or polygon.min() <= 0 or polygon.max() >= SIDE:
        return candidate
    outline = breast.to_image_mm((polygon - 0.5 - view[:, 2]) / view[0, 0] + 0.5)
    return describe(outline, candidate.certainty, candidate.centre)
