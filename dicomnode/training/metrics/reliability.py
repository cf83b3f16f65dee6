"""Whether a certainty is as often right as it says."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from dicomnode.training.metrics.estimates import Estimate, proportion
from dicomnode.training.metrics.froc import Detection

FEWEST_FOR_A_FIT = 20  # examples of each kind
_EDGES = (0, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 1)


class Band(NamedTuple):
    name: str
    candidates: int
    mean_certainty: float
    true_share: Estimate  # with Wilson's interval


def fit_log_odds(
    heights: np.ndarray, is_true: np.ndarray, added: np.ndarray | float = 0.0, known_slope: float | None = None
) -> tuple[float, float]:
    """The likeliest slope and offset for log odds of slope * height + offset + added."""

    def cost(line: np.ndarray) -> float:
        log_odds = line[0] * heights + line[1] + added
        return float(np.logaddexp(0, np.where(is_true, -log_odds, log_odds)).sum() + 0.005 * line[0] ** 2)

    slope, offset = (
        minimize(cost, [known_slope or 1, 0], bounds=[(known_slope, known_slope), (None, None)]).x.round(4).tolist()
    )
    return slope, offset


def reliability(detections: Sequence[Detection]) -> list[Band]:
    true = np.array([mark.certainty for each in detections for mark in each.true_marks])
    every = np.append(true, [mark.certainty for each in detections for mark in each.false_marks])
    is_true, bands = np.arange(len(every)) < len(true), []
    for low, high in pairwise(_EDGES):
        own = every[is_inside := (every > low) & (every <= high)]
        if share := proportion(is_true[is_inside]):
            bands.append(Band(f"{low:.0%} to {high:.0%}", len(own), float(own.mean()), share))
    return bands
