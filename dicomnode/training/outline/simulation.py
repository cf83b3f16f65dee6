"""Simulated masses in real tissue. Their edges are known exactly, which few real labels can say."""

import cv2
import numpy as np

from dicomnode.imaging.close_ups import SIDE

_ROWS, _COLUMNS = np.indices((SIDE, SIDE), np.float32) - (SIDE - 1) / 2
_LOBES = np.arange(2, 14)


def with_a_mass(rng: np.random.Generator, tissue: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A levelled close-up with a mass near its middle, and that mass's mask."""
    radius = rng.uniform(0.09, 0.3) * SIDE
    down, across = (each - rng.uniform(-0.25, 0.25) * radius for each in (_ROWS, _COLUMNS))
    angles = np.linspace(-np.pi, np.pi, 181)
    heights = rng.normal(0, 1, len(_LOBES)) * 0.13 * (2 / _LOBES) ** rng.uniform(0.8, 2.2)
    edge = radius * np.exp(heights @ np.cos(np.outer(_LOBES, angles) + rng.uniform(0, 7, (len(_LOBES), 1))))
    reach = (np.hypot(down, across) / np.interp(np.arctan2(down, across), angles, edge)).astype(np.float32)
    thickness = (1 - reach**2).clip(0) ** rng.uniform(0.25, 0.9) * (1 + 0.15 * _clouds(rng, rng.uniform(2, 8)))
    if rng.random() < 0.35:
        thickness = np.maximum(thickness, _spicules(rng, radius))
    # A margin is seldom equally sharp all the way round.
    sharp, blurred = (cv2.GaussianBlur(thickness, (0, 0), rng.uniform(*each)) for each in ((0.5, 1.5), (1.5, 4)))
    thickness = sharp + (blurred - sharp) * (rng.uniform(-0.3, 1) + 0.5 * _clouds(rng, 12)).clip(0, 1)
    contrast = np.exp(rng.uniform(np.log(1.3), np.log(7)))
    mask = np.asarray(reach < 1 + 1 / radius, np.float32)  # readers draw just outside the edge
    return tissue * (1 - rng.uniform(0, 0.5) * thickness.clip(0, 1)) + contrast * thickness, mask


def _clouds(rng: np.random.Generator, size: float) -> np.ndarray:
    coarse = rng.standard_normal((round(SIDE / size / 2),) * 2, np.float32)
    return cv2.resize(coarse, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)


def _spicules(rng: np.random.Generator, radius: float) -> np.ndarray:
    lines = np.zeros((SIDE, SIDE), np.float32)
    for angle in rng.uniform(0, 7, rng.integers(4, 25)):
        turns = angle + np.array([0, rng.normal(0, 0.2)])
        ends = SIDE / 2 + radius * np.array([0.6, rng.uniform(1.3, 2.4)]) * [np.cos(turns), np.sin(turns)]
        start, end = ends.T.astype(int).tolist()
        cv2.line(lines, start, end, rng.uniform(0.1, 0.35), int(rng.integers(1, 3)))
    return lines
