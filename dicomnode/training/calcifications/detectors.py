"""A real image as other detectors and their processing might have given it."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from dicomnode.analyses.calcifications.analysis import COARSEST_MM
from dicomnode.findings import Outcomes, Spacing
from dicomnode.imaging.resampling import halve_towards, spacing_after_resize
from dicomnode.training.metrics.detections import Detect

Image = tuple[np.ndarray, Spacing]


def _noise_of(pixels: np.ndarray) -> float:
    return float(np.abs(pixels - cv2.blur(pixels, (3, 3)))[pixels > 0.05].mean())


def _noisier(pixels: np.ndarray, spacing: Spacing, times: float, noise: float = 0) -> Image:
    grain = np.random.default_rng(0).standard_normal(pixels.shape, np.float32)
    return pixels + times * (noise or _noise_of(pixels)) * grain * (pixels > 0.02), spacing


def _finer(pixels: np.ndarray, spacing: Spacing, mm: float, bits: int) -> Image:
    """The finer pixels get noise of their own, which an enlargement lacks."""
    rows, columns = (round(count * own / mm) for count, own in zip(pixels.shape, spacing, strict=True))
    fine = cv2.resize(pixels, (columns, rows), interpolation=cv2.INTER_CUBIC)
    fine, _ = _noisier(fine, spacing, 0.5 * spacing[0] / mm, _noise_of(pixels))
    return np.rint(fine.clip(0, 1) * (2**bits - 1)), spacing_after_resize(pixels.shape, spacing, (rows, columns))


def _filtered(pixels: np.ndarray, spacing: Spacing, sigma_mm: float, gain: float) -> Image:
    return pixels + gain * (pixels - cv2.GaussianBlur(pixels, (0, 0), sigma_mm / spacing[0])), spacing


def _with_dead_pixels(pixels: np.ndarray, spacing: Spacing) -> Image:
    fine, spacing = _finer(pixels, spacing, 0.1, 12)
    rng = np.random.default_rng(0)
    fine.flat[rng.integers(fine.size, size=fine.size // 10_000)] = rng.choice([0, 4095], fine.size // 10_000)
    return fine, spacing


CHANGES: dict[str, Callable[[np.ndarray, Spacing], Image]] = {
    "0.1 mm, 12 bits": partial(_finer, mm=0.1, bits=12),
    "0.07 mm, 12 bits": partial(_finer, mm=0.07, bits=12),
    "0.05 mm, 14 bits": partial(_finer, mm=0.05, bits=14),
    "1.4 times the noise": partial(_noisier, times=1.3),
    "sharpened (0.3 mm, 150%)": partial(_filtered, sigma_mm=0.3, gain=1.5),
    "smoothed (0.08 mm)": partial(_filtered, sigma_mm=0.08, gain=-1),
    "0.1 mm, with one pixel in 10,000 dead": _with_dead_pixels,
}


def detect_changed(detect: Detect, change: str, pixels: np.ndarray, spacing: Spacing, is_mlo: bool) -> Outcomes:
    changed, spacing = CHANGES[change](cv2.normalize(pixels, None, 0, 1, cv2.NORM_MINMAX, cv2.CV_32F), spacing)
    return detect(*halve_towards(changed.clip(0), spacing, COARSEST_MM), is_mlo)
