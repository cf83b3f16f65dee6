"""A third network's tight outlines of the strongest candidates, drawn at a finer spacing than the search needs."""

import numpy as np
from scipy.special import expit

from dicomnode.analyses.masses.close_ups import SIDE, Framing, close_up, middle_region, redrawn
from dicomnode.findings import Finding
from dicomnode.imaging.energy_bands import HIGHEST, LOWEST
from dicomnode.imaging.preprocessing import Breast
from dicomnode.inference.predictor import Predictor

FRAMING = Framing(diameters=2.0, least_mm=SIDE * 0.2, most_mm=160.0)
_LOWEST_PEAK = 0.15  # below this, only the weakest operating point gives a mark
_NEARNESS = np.exp(-(np.linspace(-1.5, 1.5, SIDE, dtype=np.float32) ** 2))


def levelled(pixels: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    """A close-up on the networks' scale of grey, which the tissue near its middle sets."""
    weights = np.outer(_NEARNESS, _NEARNESS) * tissue + 1e-9
    pixels = pixels - np.average(pixels, weights=weights)
    deviation = np.sqrt(np.average(pixels**2, weights=weights)) or 1
    return np.where(tissue, (0.8 * pixels / deviation).clip(LOWEST + 0.1, HIGHEST), LOWEST).astype(np.float32)


def outline_finely(candidates: list[Finding], fine: Breast, predictor: Predictor) -> list[Finding]:
    """Candidates come strongest first, and keep their certainty."""
    if not (views := [FRAMING.view_of(fine, each) for each in candidates if each.certainty > _LOWEST_PEAK]):
        return candidates
    tissues = [close_up(fine.mask, view, 0) for view in views]
    images = [levelled(close_up(fine.pixels, view, 0), tissue) for view, tissue in zip(views, tissues, strict=True)]
    insides = expit(predictor.logits_of_batch(np.stack(images))[:, 0]) * tissues
    strong = zip(candidates, insides, views, strict=False)
    return [redrawn(each, middle_region(inside), view, fine) for each, inside, view in strong] + candidates[
        len(views) :
    ]
