"""Sensitivity against contrast and count. These clusters are not drawn as those of training are.

Their specks are equal spheres, spread evenly over a disc, and added to the image before any preprocessing.
"""

import math
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure

from dicomnode.analyses.analysis import DecodedImage
from dicomnode.analyses.detector import Detector
from dicomnode.findings import Spacing
from dicomnode.training.data.cases import Case
from dicomnode.training.data.labelled_image import images

_COUNTS, _CONTRASTS = (3, 5, 8, 15), (4, 6, 8, 12, 16)
_IMAGES, _SPHERE_MM, _CLUSTER_RADIUS_MM, _APART_MM = 15, 0.35, 4.0, 32.0
_MOST_IN_AN_IMAGE = 2  # more would be taken for benign scatter
Curves = dict[int, dict[int, float]]


def sensitivities(detector: Detector, normals: Sequence[Case], threshold: float) -> Curves:
    """Contrast is a speck's peak over the standard deviation of the noise around it. Each view is judged alone."""
    rng = np.random.default_rng(0)
    hits: dict[tuple[int, int], list[bool]] = {key: [] for key in product(_COUNTS, _CONTRASTS)}
    chosen = normals[:: math.ceil(len(normals) / _IMAGES)]
    for image in images(chosen, detector.models.coarsest_input_mm, "Simulating"):
        centres = _centres(DecodedImage(image.pixels, image.spacing, image.is_mlo), rng)
        for (count, contrast), own in hits.items():
            pixels = image.pixels.astype(np.float32)
            for centre in centres:
                _add_cluster(rng, pixels, image.spacing, centre, count, contrast)
            found = detector.detect(pixels, image.spacing, image.is_mlo, only="calcifications")["calcifications"]
            marks = [each.centre for each in found.findings if each.certainty > threshold]
            own += [any(math.dist(mark, centre) <= _CLUSTER_RADIUS_MM + 3 for mark in marks) for centre in centres]
    return {count: {each: float(np.mean(hits[count, each])) for each in _CONTRASTS} for count in _COUNTS}


def plot(curves: Curves, path: Path) -> None:
    figure = Figure(figsize=(5.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for count, curve in reversed(curves.items()):
        axes.plot(list(curve), list(curve.values()), marker="o", label=f"{count} specks")
    axes.set(title="Simulated clusters", xlabel="A speck's peak over the noise", ylabel="Sensitivity", ylim=(0, 1.02))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


def _centres(image: DecodedImage, rng: np.random.Generator) -> list[tuple[float, float]]:
    breast = image.cropped()
    centres: list[tuple[float, float]] = []
    depth = cv2.distanceTransform(np.pad(breast.mask, 1), cv2.DIST_L2, 3)[1:-1, 1:-1] * breast.spacing[0]
    for place in breast.to_image_mm(rng.choice(np.argwhere(depth >= min(10, depth.max())), 50)[:, ::-1]):
        if all(math.dist(place, other) > _APART_MM for other in centres):
            centres.append(place)
    return centres[:_MOST_IN_AN_IMAGE]


def _add_cluster(
    rng: np.random.Generator,
    pixels: np.ndarray,
    spacing: Spacing,
    centre: tuple[float, float],
    count: int,
    contrast: int,
) -> None:
    reach = np.ceil(np.divide(_CLUSTER_RADIUS_MM + 1, spacing)).astype(int)
    top, left = np.divide(centre[::-1], spacing).astype(int) - reach
    window = pixels[top : top + 2 * reach[0], left : left + 2 * reach[1]]
    noise = (window - cv2.blur(window, (3, 3))).std() * math.sqrt(9 / 8)
    # Drawn three times as finely, so that a pixel holds the mean over its area, as a detector's does.
    y, x = ((np.arange(3 * side) + 0.5 - 1.5 * side) * mm / 3 for side, mm in zip(window.shape, spacing, strict=True))
    thickness = np.zeros((len(y), len(x)))
    for radius, angle in zip(_CLUSTER_RADIUS_MM * np.sqrt(rng.random(count)), rng.uniform(0, 7, count), strict=True):
        distances = (x - radius * np.cos(angle)) ** 2 + (y[:, None] - radius * np.sin(angle)) ** 2
        thickness += np.sqrt((1 - distances / (_SPHERE_MM / 2) ** 2).clip(0))
    window += contrast * noise * cv2.resize(thickness, window.shape[::-1], interpolation=cv2.INTER_AREA)
