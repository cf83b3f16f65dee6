"""Simulated calcifications and detector faults, in units of the tissue's noise. Places are (x, y) in pixels."""

import cv2
import numpy as np

_REACH = 5  # pixels that a speck is drawn out to
_STEPS = np.arange(-_REACH, _REACH + 1)


def cluster_places(rng: np.random.Generator, centre: np.ndarray, spacing_mm: float) -> np.ndarray:
    """Round, oval or along a duct. Small clusters are the most common, since they are the hardest."""
    count = round(np.exp(rng.uniform(np.log(4), np.log(45))))
    spread = rng.uniform(0.25, 0.75) * np.sqrt(count) / spacing_mm
    stretch = np.exp(rng.uniform(0, 0.7)) ** np.array([1, -1])
    turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 180), 1)[:, :2]
    return centre + (rng.normal(0, spread, (count, 2)).clip(-2 * spread, 2 * spread) * stretch) @ turn


def specks(
    rng: np.random.Generator, side: int, places: np.ndarray, strength: float, spacing_mm: float
) -> tuple[np.ndarray, np.ndarray]:
    """Their brightness, and their mask. They differ in size and shape, and the larger ones are brighter."""
    brightness, mask = (np.zeros((side + 2 * _REACH,) * 2, np.float32) for _ in range(2))
    places = places[((places >= 0) & (places < side - 1)).all(axis=1)]
    shape = (len(places), 1, 1)
    sigma = (rng.uniform(0.075, 0.14) * np.exp(rng.normal(0, 0.25, shape))).clip(0.065, 0.24) / spacing_mm
    peaks = strength * (sigma * spacing_mm / 0.1) ** 0.6 * np.exp(rng.normal(0, 0.3, shape))
    x, y = _STEPS - places[:, 0, None, None] % 1, _STEPS[:, None] - places[:, 1, None, None] % 1
    angle, length = rng.uniform(0, np.pi, shape), 1 + rng.exponential(rng.uniform(0.15, 0.7), shape).clip(0, 2)
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    profiles = np.exp(-0.5 * ((along / length) ** 2 + across**2) / sigma**2)
    rough = profiles * (1 + 0.12 * rng.standard_normal(profiles.shape))
    for (column, row), profile, own in zip(places.astype(int), profiles, rough * peaks, strict=True):
        window = np.s_[row : row + len(_STEPS), column : column + len(_STEPS)]
        brightness[window] += own
        mask[window] = np.maximum(mask[window], profile > 0.3)
    return brightness[_REACH:-_REACH, _REACH:-_REACH], mask[_REACH:-_REACH, _REACH:-_REACH]


def coarse(rng: np.random.Generator, side: int, spacing_mm: float) -> np.ndarray:
    """One to four large, bright calcifications: round, rod-like, hollow or lumpy."""
    layer, middle = np.zeros((side, side), np.float32), rng.uniform(0, side, 2)
    for _ in range(rng.integers(1, 5)):
        radius, length = np.exp(rng.uniform(np.log(0.5), np.log(2.5))) / spacing_mm, np.exp(rng.exponential(0.3))
        box = (
            tuple(middle + rng.normal(0, 3 / spacing_mm, 2)),
            (2 * radius * length, 2 * radius / length),
            rng.uniform(0, 180),
        )
        cv2.ellipse(layer, box, rng.uniform(12, 60), 2 if rng.random() < 0.2 else cv2.FILLED)
    return cv2.GaussianBlur(layer * (1 + rng.uniform(0, 0.4) * _lumps(rng, side, 3)).clip(0), (0, 0), 0.9)


def vascular(rng: np.random.Generator, side: int, spacing_mm: float) -> np.ndarray:
    """An artery whose two walls are calcified in patches."""
    angles = rng.uniform(0, 7) + np.cumsum(rng.normal(rng.normal(0, 0.05), 0.08, 40))
    path = np.cumsum(np.column_stack([np.cos(angles), np.sin(angles)]), axis=0) / spacing_mm
    path = (path - path[20] + rng.uniform(0.2, 0.8, 2) * side).astype(np.int32)
    width = round(rng.uniform(0.9, 2.6) / spacing_mm)
    tube, lumen = (
        cv2.polylines(np.zeros((side, side), np.float32), [path], False, 1, each) for each in (width, width - 3)
    )
    patches = (rng.uniform(-0.3, 0.8) + 0.7 * _lumps(rng, side, 2.5) + 0.6 * _lumps(rng, side, 20)).clip(0, 1.5)
    return cv2.GaussianBlur((tube - 0.7 * lumen) * patches * rng.uniform(5, 20) + tube * rng.uniform(1, 5), (0, 0), 0.7)


def dead_pixels(rng: np.random.Generator, side: int) -> np.ndarray:
    """Far sharper and stronger than a speck of their size: scattered, in a clump, or a whole line."""
    layer, count = np.zeros((side, side), np.float32), rng.integers(1, 25)
    spread = side * rng.choice([0.05, 1, 1])
    rows, columns = (rng.normal(rng.uniform(0, side, 2), spread, (count, 2)).astype(int) % side).T
    layer[rows, columns] = np.exp(rng.uniform(np.log(30), np.log(300), count)) * rng.choice([1, 1, -1], count)
    if rng.random() < 0.15:
        (layer if rng.random() < 0.5 else layer.T)[rows[0]] = layer[rows[0], columns[0]] / 4
    shift = np.array([[1, 0, rng.uniform(-0.5, 0.5)], [0, 1, rng.uniform(-0.5, 0.5)]])
    return cv2.warpAffine(layer, shift, (side, side), flags=cv2.INTER_CUBIC)


def _lumps(rng: np.random.Generator, side: int, size: float) -> np.ndarray:
    return cv2.resize(rng.standard_normal((round(side / size),) * 2, np.float32), (side, side))
