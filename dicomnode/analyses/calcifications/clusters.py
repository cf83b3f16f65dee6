"""From the calcification network's two maps to clusters."""

import cv2
import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit

from dicomnode.analyses.calcifications.benign_patterns import Group, weighed
from dicomnode.findings import Finding, Speck
from dicomnode.imaging import outlines
from dicomnode.imaging.preprocessing import Breast

FEWEST_SPECKS = 3
_MOST_CLUSTERS = 8
_CELL = 8  # of the speck map's pixels, in one of the cluster map's
_LOWEST_PEAK = 0.02
_CLUSTER_LEVEL = 0.35  # of the way from the map's usual height to a peak
_SPECK_LEVEL = 0.2
_SMALLEST_RADIUS_MM = 0.15  # so that a speck covers a pixel of the SEG
_MARGIN_MM = 1.5
_NEAR_MM = 3.0
_MOST_COMPARED = 500


def find_clusters(maps: np.ndarray, breast: Breast) -> list[Finding]:
    """From the network's input and its maps, which have half the resolution. Certainty is not yet calibrated."""
    tissue = breast.mask[:: 2 * _CELL, :: 2 * _CELL] > 0
    heights = expit(maps[1, ::_CELL, ::_CELL])[: tissue.shape[0], : tissue.shape[1]]
    usual = float(np.median(heights[tissue])) if tissue.any() else 0.0
    groups: list[Group] = []
    while len(groups) < _MOST_CLUSTERS and (peak := float(heights.max())) > usual + _LOWEST_PEAK:
        _, labels = cv2.connectedComponents((heights >= usual + _CLUSTER_LEVEL * (peak - usual)).view(np.uint8))
        cells = cv2.dilate((labels == labels.flat[heights.argmax()]).view(np.uint8), np.ones((3, 3), np.uint8))
        heights[cv2.dilate(cells, np.ones((3, 3), np.uint8)) > 0] = 0
        if specks := _specks(maps[0], cells, breast):
            groups.append(Group(_cluster(list(specks), peak), _richness(specks)))
    return weighed(groups, breast)


def _specks(logits: np.ndarray, cells: np.ndarray, breast: Breast) -> dict[Speck, float]:
    """Those in these cells with their heights, or none if too few. A faint cluster has at least its likeliest three."""
    left, top, width, height = cv2.boundingRect(cells)
    window = expit(logits[_CELL * top : _CELL * (top + height), _CELL * left : _CELL * (left + width)])
    window *= np.kron(cells[top : top + height, left : left + width], np.ones((_CELL, _CELL), np.float32))
    places = np.argwhere((window == cv2.dilate(window, np.ones((3, 3), np.uint8))) & (window > _LOWEST_PEAK))
    if len(places) < FEWEST_SPECKS:
        return {}
    heights = window[tuple(places.T)]
    places = places[heights >= min(_SPECK_LEVEL, np.sort(heights)[-FEWEST_SPECKS])]
    around = np.lib.stride_tricks.sliding_window_view(np.pad(window, 1), (3, 3))[tuple(places.T)]
    masses = around.sum(axis=(1, 2))
    shifts = np.stack([around.sum(axis=1), around.sum(axis=2)], axis=1) @ (-1, 0, 1) / masses[:, None]
    centres = breast.to_image_mm(2 * (shifts + places[:, ::-1] + (_CELL * left + 0.5, _CELL * top + 0.5)))
    radii = np.maximum(2 * breast.spacing[0] * np.sqrt(masses / np.pi, dtype=float), _SMALLEST_RADIUS_MM).round(2)
    specks = (Speck(x, y, radius) for (x, y), radius in zip(centres, radii.tolist(), strict=True))
    return dict(zip(specks, around[:, 1, 1].tolist(), strict=True))


def _richness(specks: dict[Speck, float]) -> float:
    """How many specks lie around one where they are densest, with a faint speck counting for less."""
    likeliest = sorted(specks, key=specks.__getitem__)[-_MOST_COMPARED:]
    centres = np.array(likeliest)[:, :2]
    nearness = np.exp(-0.5 * (cdist(centres, centres) / _NEAR_MM) ** 2)
    return float((nearness @ [specks[each] for each in likeliest]).max())


def _cluster(specks: list[Speck], certainty: float) -> Finding:
    centres = np.array(specks)[:, :2]
    hull = cv2.convexHull((centres[:, None] + outlines.circle(_MARGIN_MM)).reshape(-1, 2).astype(np.float32))[:, 0]
    outline = [(x, y) for x, y in hull.astype(float).round(2).tolist()]
    x, y = centres.mean(axis=0).round(2).tolist()
    return outlines.describe(outline, certainty, (x, y)).model_copy(update={"centre": (x, y), "specks": specks})
