"""Random changes of geometry and appearance."""

import cv2
import numpy as np

from dicomnode.imaging.close_ups import SIDE
from dicomnode.imaging.energy_bands import HIGHEST, LOWEST
from dicomnode.training.fitting.recipes import Augmentation


def random_view(
    rng: np.random.Generator, settings: Augmentation, centre: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    """The affine matrix from an image to a patch of (rows, columns) around the (x, y) centre."""
    angle = np.radians(rng.uniform(-1, 1) * settings.rotation_degrees)
    zoom = np.exp(rng.uniform(-1, 1) * settings.scale + rng.uniform(-1, 1, 2) * settings.stretch)
    if settings.flips:
        zoom *= rng.choice([-1, 1], 2)
    linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * zoom
    landing = (0.5 + rng.uniform(-1, 1, 2) * settings.shift) * size[::-1]
    return np.column_stack([linear, landing - linear @ centre])


def varied_close_up(rng: np.random.Generator, settings: Augmentation, view: np.ndarray) -> np.ndarray:
    return random_view(rng, settings, np.full(2, SIDE / 2), (SIDE, SIDE)) @ np.vstack([view, (0, 0, 1)])


def warp(pixels: np.ndarray, view: np.ndarray, size: tuple[int, int], outside: float | None = 0.0) -> np.ndarray:
    """With no value for the outside, the edge is repeated."""
    border = cv2.BORDER_REPLICATE if outside is None else cv2.BORDER_CONSTANT
    return cv2.warpAffine(pixels, view, size[::-1], borderMode=border, borderValue=outside or 0.0)


def vary_appearance(rng: np.random.Generator, patch: np.ndarray, texture: np.ndarray | None = None) -> np.ndarray:
    """What normalisation leaves of vendors' differences, and optionally other tissue lying over this."""
    tissue = (patch > LOWEST + 0.01).astype(np.float32)
    varied = patch + _detail(patch, tissue, 1.0) * rng.uniform(-0.4, 0.8)
    varied += _detail(varied, tissue, 6.0) * rng.uniform(-0.25, 0.35)
    varied += rng.uniform(-0.5, 0.5) * np.tanh(varied - rng.uniform(-1.5, 1.5)) * rng.random()
    if texture is not None:
        texture_tissue = (texture > LOWEST + 0.01).astype(np.float32)
        share = rng.uniform(0.2, 0.6)
        varied = (varied + share * _detail(texture, texture_tissue, 8.0)) / np.hypot(1, share / 2)
    varied += rng.standard_normal(patch.shape, np.float32) * 0.15 * rng.random() ** 2
    varied = varied * np.exp(rng.uniform(-0.25, 0.25)) + rng.uniform(-0.35, 0.35)
    return np.where(tissue, varied.clip(LOWEST, HIGHEST), LOWEST).astype(np.float32)


def _detail(patch: np.ndarray, tissue: np.ndarray, sigma: float) -> np.ndarray:
    blurred = cv2.GaussianBlur(patch * tissue, (0, 0), sigma) / (cv2.GaussianBlur(tissue, (0, 0), sigma) + 1e-6)
    return (patch - blurred) * tissue
