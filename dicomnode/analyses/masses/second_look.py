"""A second network's opinion of the strongest candidates, from close-ups that are scaled to their size."""

from typing import TYPE_CHECKING, TypeVar

import numpy as np
from scipy.special import expit

from dicomnode.analyses.masses.candidates import without_repeats
from dicomnode.findings import Finding
from dicomnode.imaging.close_ups import Framing, close_up, middle_region, redrawn
from dicomnode.imaging.preprocessing import Breast
from dicomnode.inference.certainty import log_odds_of
from dicomnode.inference.predictor import Predictor

if TYPE_CHECKING:
    from torch import Tensor

FRAMING = Framing(diameters=2.4, least_mm=40.0, most_mm=110.0)
MOST_LOOKS = 4
_LOWEST_PEAK = 0.12  # below this, a second look hardly ever gives a mark
Maps = TypeVar("Maps", np.ndarray, "Tensor")


def verdicts(logits: Maps) -> Maps:
    """Log-odds that the middle of each close-up is a lesion."""
    side = logits.shape[-1]
    middle = slice(side * 7 // 16, side * 9 // 16)
    return logits[:, 1, middle, middle].mean((1, 2))


def look_again(
    candidates: list[Finding], outline_logits: np.ndarray, breast: Breast, predictor: Predictor, share: float
) -> list[Finding]:
    """Candidates come strongest first. For those that are looked at, both networks decide certainty and outline."""
    strongest = (each for each in candidates[:MOST_LOOKS] if each.certainty > _LOWEST_PEAK)
    if not (views := [FRAMING.view_of(breast, each) for each in strongest]):
        return candidates
    logits = predictor.logits_of_batch(np.stack([close_up(breast.pixels, view) for view in views]))
    first_opinions = log_odds_of([each.certainty for each in candidates[: len(views)]])
    certainties = expit((1 - share) * first_opinions + share * verdicts(logits)).tolist()
    judged = []
    for candidate, certainty, view, maps in zip(candidates, certainties, views, logits, strict=False):
        inside = (expit(close_up(outline_logits, view, outside=-30)) + expit(maps[0])) * close_up(breast.mask, view, 0)
        rated = candidate.model_copy(update={"certainty": certainty})
        judged.append(redrawn(rated, middle_region(inside), view, breast))
    return without_repeats(sorted([*judged, *candidates[len(views) :]], key=lambda each: -each.certainty))
