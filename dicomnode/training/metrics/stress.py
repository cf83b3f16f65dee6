"""Changes of contrast, sharpness and noise, such as other vendors and settings bring."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from dicomnode.errors import NotAnalysable
from dicomnode.findings import Outcome, Outcomes, Spacing
from dicomnode.training.metrics.detections import Detect


def _blur(pixels: np.ndarray, spacing: Spacing, sigma_mm: float) -> np.ndarray:
    return cv2.GaussianBlur(pixels, (0, 0), sigmaX=sigma_mm / spacing[1], sigmaY=sigma_mm / spacing[0])


def _s_curve(pixels: np.ndarray, _: Spacing) -> np.ndarray:
    return 1 / (1 + np.exp(-6 * (pixels - np.median(pixels[pixels > 0.1]))))


def _noise(pixels: np.ndarray, spacing: Spacing) -> np.ndarray:
    deviation = 0.02 * 0.2 / np.sqrt(spacing[0] * spacing[1])
    return pixels + np.random.default_rng(0).normal(0, deviation, pixels.shape) * (pixels > 0.02)


CHANGES: dict[str, Callable[[np.ndarray, Spacing], np.ndarray]] = {
    "gamma 0.6": lambda pixels, _: pixels**0.6,
    "gamma 1.6": lambda pixels, _: pixels**1.6,
    "S-curve": _s_curve,
    "sharpened (1 mm, 150%)": lambda pixels, spacing: pixels + 1.5 * (pixels - _blur(pixels, spacing, 1.0)),
    "blurred (0.3 mm)": partial(_blur, sigma_mm=0.3),
    "noise (2% at 0.2 mm)": _noise,
}


def detect_changed(detect: Detect, change: str, pixels: np.ndarray, spacing: Spacing, is_mlo: bool) -> Outcomes:
    unit = cv2.normalize(pixels, None, 0, 1, cv2.NORM_MINMAX, cv2.CV_32F).clip(0, 1)
    try:
        return detect(CHANGES[change](unit, spacing).clip(0, 1).astype(np.float32), spacing, is_mlo)
    except NotAnalysable:  # the change is to blame, not the table, so the image's lesions count as missed
        return {"masses": Outcome()}
