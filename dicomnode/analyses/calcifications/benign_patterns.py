"""What the network cannot see from its 20 mm: faint specks all over the breast, and how coarse a group is."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import expit

from dicomnode.findings import Finding
from dicomnode.imaging.preprocessing import Breast
from dicomnode.inference.certainty import log_odds_of, with_certainties

_USUAL_RIVALS, _CROWDED_RIVALS, _SCATTER_PENALTY = 0.2, 0.6, 3.2  # mean peaks, and log odds
_SPARSE, _RICH = 4.5, 7.5  # specks within about 3 mm of one
_RICHNESS_WEIGHT = 0.3
_SOLID = 2.0  # in the network's input
_FINE_MM2, _COARSE_MM2, _COARSE_PENALTY = 0.35, 1.05, 1.65
_AROUND_PIXELS = 8


class Group(NamedTuple):
    cluster: Finding  # with the network's raw peak
    richness: float


def weighed(groups: list[Group], breast: Breast) -> list[Finding]:
    """The groups come strongest first. Scatter never counts against a rich group, since a cancer may have several."""
    peaks = [each.cluster.certainty for each in groups]
    log_odds = log_odds_of(peaks)
    for index, (cluster, richness) in enumerate(groups):
        rivals = sum(np.delete(peaks, index)[1:4]) / 3  # a second cluster is no scatter yet
        scatter = _between(rivals, _USUAL_RIVALS, _CROWDED_RIVALS) * (1 - _between(richness, _SPARSE, _RICH))
        coarseness = _between(_largest_mm2(cluster, breast), _FINE_MM2, _COARSE_MM2)
        log_odds[index] += (
            _RICHNESS_WEIGHT * np.log((richness + 0.5) / _SPARSE)
            - _SCATTER_PENALTY * scatter
            - _COARSE_PENALTY * coarseness
        )
    return with_certainties([each.cluster for each in groups], expit(log_odds))


def _between(value: float, low: float, high: float) -> float:
    return float(np.interp(value, (low, high), (0, 1)))


def _largest_mm2(cluster: Finding, breast: Breast) -> float:
    places = np.array([breast.from_image_mm((each.x, each.y)) for each in cluster.specks], int)
    (left, top), (right, bottom) = (places.min(axis=0) - _AROUND_PIXELS).clip(0), places.max(axis=0) + _AROUND_PIXELS
    solid = breast.pixels[top:bottom, left:right] > _SOLID
    areas = cv2.connectedComponentsWithStats(solid.view(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    return float(areas.max(initial=0) * np.prod(breast.spacing))
