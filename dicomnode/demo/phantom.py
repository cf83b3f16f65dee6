"""Drawing a synthetic mammogram: fat, a fan of glandular tissue, ligaments, vessels, muscle, a mass and a cluster."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import expit

SPACING_MM = 0.2
SHAPE = (1200, 900)
MASS_RADIUS_MM = 8.0


@dataclass(frozen=True)
class Phantom:
    """The chest wall is on the left."""

    pixels: np.ndarray  # from 0 to 1
    muscle: np.ndarray
    mass_mm: tuple[float, float] | None
    cluster_mm: tuple[float, float]  # where `with_fine_detail` may put one


def draw(view: str, with_mass: bool, seed: int) -> Phantom:
    rng = np.random.default_rng(seed)
    y, x = np.indices(SHAPE, np.float32) * SPACING_MM
    is_mlo = view == "MLO"
    nipple = np.array([118.0, 150.0] if is_mlo else [122.0, 120.0])
    inside = _silhouette(is_mlo, nipple)
    depth = cv2.distanceTransform(inside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) * SPACING_MM

    inward = np.array([-0.94, -0.34] if is_mlo else [-1.0, 0.0])
    along = (x - nipple[0]) * inward[0] + (y - nipple[1]) * inward[1]
    across = (x - nipple[0]) * inward[1] - (y - nipple[1]) * inward[0]
    fan = np.exp(-(((along - 38) / 42) ** 2) - (across / (12 + 0.55 * along.clip(0))) ** 2) * expit(depth / 2 - 4)
    strands = _strands(rng, nipple, inward)
    tissue = (
        0.30 * (1 - 0.55 * np.exp(-depth / 9))
        + 0.10 * np.exp(-depth / 1.0)
        + fan * (0.16 + 0.030 * _texture(rng, 1.15))
        + 0.012 * _texture(rng, 1.0)
        + strands * (0.035 + 0.11 * fan)
        + 0.06 * _vessels(rng)
    )

    edge = 58 * (1 - y / 150) + 5 * np.sin(np.pi * y / 150) - x
    muscle = (edge > 0) & is_mlo & (inside > 0)
    if is_mlo:
        fibres = cv2.GaussianBlur(_texture(rng, 0.8), (0, 0), sigmaX=2, sigmaY=30)
        tissue += expit(edge / 0.5) * (0.13 + 0.13 * np.tanh(edge / 22) + 0.015 * fibres)

    mass_mm = None
    if with_mass:
        centre = nipple + 62 * inward + (14 if is_mlo else 26) * np.array([-inward[1], inward[0]])
        tissue += 0.24 * _mass(rng, x - centre[0], y - centre[1], centre)
        mass_mm = (float(centre[0]), float(centre[1]))
    tissue += 0.006 * rng.standard_normal(SHAPE, np.float32)
    cluster_x, cluster_y = (nipple + 34 * inward - (16 if is_mlo else 20) * np.array([-inward[1], inward[0]])).tolist()
    return Phantom(
        (1.25 * tissue * cv2.blur(inside.astype(np.float32), (3, 3))).clip(0, 1),
        muscle,
        mass_mm,
        (cluster_x, cluster_y),
    )


def with_fine_detail(
    pixels: np.ndarray, spacing_mm: float, cluster_mm: tuple[float, float] | None, seed: int
) -> np.ndarray:
    """What an enlarged phantom lacks: the detector's noise, and perhaps a cluster of calcifications."""
    rng = np.random.default_rng(seed)
    pixels = pixels.astype(np.float32)
    pixels += np.float32(0.0008 / spacing_mm) * rng.standard_normal(pixels.shape, np.float32) * (pixels > 0.05)
    steps = np.arange(-8, 9)
    for x, y in (cluster_mm + rng.normal(0, 2, (16, 2))) / spacing_mm if cluster_mm else ():
        profile = np.exp(-0.5 * (steps * spacing_mm / rng.uniform(0.09, 0.15)) ** 2)
        pixels[np.ix_(round(y) + steps, round(x) + steps)] += rng.uniform(0.08, 0.14) * np.outer(profile, profile)
    return pixels.clip(0, 1)


def _silhouette(is_mlo: bool, nipple: np.ndarray) -> np.ndarray:
    if is_mlo:
        skin = [
            (72, -20),
            (70, 15),
            (76, 55),
            (97, 100),
            (116, 138),
            (113, 172),
            (84, 203),
            (42, 211),
            (14, 214),
            (-6, 236),
        ]
    else:
        skin = [(-12, 10), (10, 22), (55, 33), (98, 65), (121, 120), (98, 175), (55, 206), (10, 217), (-12, 229)]
    curve = CubicSpline(range(len(skin)), skin)(np.linspace(0, len(skin) - 1, 300))
    outline = np.vstack([curve, (-20, 260), (-20, -20)]) / SPACING_MM
    mask = cv2.fillPoly(np.zeros(SHAPE, np.uint8), [outline.astype(np.int32)], 1)
    return cv2.circle(mask, (nipple / SPACING_MM).astype(int).tolist(), round(4 / SPACING_MM), 1, cv2.FILLED)


def _texture(rng: np.random.Generator, slope: float) -> np.ndarray:
    """Noise whose amplitude falls as a power of frequency, as that of breast tissue does."""
    frequency = np.hypot(np.fft.fftfreq(SHAPE[0])[:, None], np.fft.rfftfreq(SHAPE[1]))
    spectrum = np.fft.rfft2(rng.standard_normal(SHAPE, np.float32)) / (frequency + 0.008) ** (slope + 0.4)
    noise = np.fft.irfft2(spectrum, SHAPE).astype(np.float32)
    return noise / noise.std()


def _wander(rng: np.random.Generator, start: np.ndarray, angle: float, steps: int, bend: float) -> np.ndarray:
    angles = angle + np.cumsum(rng.normal(rng.normal(0, bend / 4), bend, steps))
    return start + np.cumsum(np.column_stack([np.cos(angles), np.sin(angles)]), axis=0)


def _lines(paths: list[tuple[np.ndarray, int, float]], blur: float) -> np.ndarray:
    """From (points in mm, thickness, brightness)."""
    canvas = np.zeros(SHAPE, np.uint8)
    for points, thickness, brightness in paths:
        cv2.polylines(canvas, [(points / SPACING_MM).astype(np.int32)], False, 255 * brightness, thickness, cv2.LINE_AA)
    return cv2.GaussianBlur(canvas.astype(np.float32) / 255, (0, 0), blur)


def _strands(rng: np.random.Generator, nipple: np.ndarray, inward: np.ndarray) -> np.ndarray:
    total = np.zeros(SHAPE, np.float32)
    for count, blur in ((900, 1.0), (500, 1.8), (200, 3.0)):
        paths = []
        for angle in np.arctan2(inward[1], inward[0]) + rng.normal(0, 0.6, count):
            start = nipple + rng.uniform(4, 135) * np.array([np.cos(angle), np.sin(angle)])
            points = _wander(rng, start, angle + rng.normal(0, 0.45), int(rng.integers(8, 34)), 0.11)
            paths.append((points, round(1.4 * blur), rng.uniform(0.2, 1)))
        total += _lines(paths, blur)
    return total


def _vessels(rng: np.random.Generator) -> np.ndarray:
    starts = [np.array([0, rng.uniform(40, 190)]) for _ in range(4)]
    return _lines([(_wander(rng, start, rng.normal(0.2, 0.3), 130, 0.09), 6, 0.9) for start in starts], 2.2)


def _mass(rng: np.random.Generator, x: np.ndarray, y: np.ndarray, centre: np.ndarray) -> np.ndarray:
    angle = np.arctan2(y, x)
    lobes = sum(rng.uniform(0.03, 0.09) * np.cos(order * angle + rng.uniform(0, 7)) for order in (2, 3, 5, 8))
    reach = np.hypot(x, y) / (MASS_RADIUS_MM * (1 + lobes))
    body = expit((1 - reach) * 11) * (1 - 0.35 * np.minimum(reach, 1) ** 2)
    spicules = [(_wander(rng, centre, rng.uniform(0, 7), int(rng.integers(11, 22)), 0.05), 2, 1.0) for _ in range(34)]
    return body + 0.55 * _lines(spicules, 1.4) * (1 - body) * np.exp(1 - np.maximum(reach, 1))
