"""Changing an image's pixel spacing without aliasing or shifting it."""

import math

import cv2
import numpy as np

from dicomnode.findings import Spacing

_PIXEL_SIGMA = 12**-0.5  # the blur that a square pixel already has
_TARGET_SIGMA = 0.35  # in output pixels


def halve_towards(pixels: np.ndarray, spacing: Spacing, limit_mm: float) -> tuple[np.ndarray, Spacing]:
    """Average 2 x 2 blocks while the spacing stays within the limit: OpenCV's fastest reduction."""
    while 2 * max(spacing) <= limit_mm and min(pixels.shape) >= 2:
        size = (pixels.shape[0] // 2, pixels.shape[1] // 2)
        spacing = spacing_after_resize(pixels.shape, spacing, size)
        pixels = cv2.resize(pixels, size[::-1], interpolation=cv2.INTER_AREA)
    return pixels, spacing


def resample(pixels: np.ndarray, spacing: Spacing, target_mm: float) -> tuple[np.ndarray, Spacing]:
    """Gaussian filter and resample. The spacing returned is exact, so it is only close to the target."""
    pixels, spacing = halve_towards(pixels, spacing, 0.75 * target_mm)
    rows, columns = (max(1, round(count * mm / target_mm)) for count, mm in zip(pixels.shape, spacing, strict=True))
    return resize(pixels, (rows, columns)), spacing_after_resize(pixels.shape, spacing, (rows, columns))


def resize(pixels: np.ndarray, size: tuple[int, int], interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    sigma_y, sigma_x = (
        math.sqrt(max((_TARGET_SIGMA * old / new) ** 2 - _PIXEL_SIGMA**2, 1e-4))
        for old, new in zip(pixels.shape, size, strict=True)
    )
    blurred = cv2.GaussianBlur(pixels.astype(np.float32, copy=False), (0, 0), sigmaX=sigma_x, sigmaY=sigma_y)
    return cv2.resize(blurred, size[::-1], interpolation=interpolation)


def spacing_after_resize(shape: tuple[int, ...], spacing: Spacing, size: tuple[int, ...]) -> Spacing:
    return spacing[0] * shape[0] / size[0], spacing[1] * shape[1] / size[1]
