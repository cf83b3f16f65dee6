"""The studies that are timed: real exams from ../shared, or synthetic ones without it."""

import csv
from collections import defaultdict
from functools import cache

import cv2
import numpy as np
from pydicom import uid

from dicomnode.demo.study import synthetic_study, wrap
from tests.harness import images

USUAL, SMALL, LARGE = (4096, 3328), (2294, 1914), (5355, 4915)
EXAMS = 5
ARE_REAL = images.SHARED.is_dir()
_NOISE = 12 / 4095  # so that every pixel of the breast differs, and it compresses as a detector's image does


@cache
def drawn(shape, index, syntax=uid.ExplicitVRLittleEndian):
    rng, views = np.random.default_rng(index), []
    for pixels, height_mm, side, view in _real(index) if ARE_REAL else _synthetic(index):
        scale = shape[0] / len(pixels)
        enlarged = cv2.warpAffine(pixels.astype(np.float32), np.eye(2, 3) * scale, shape[::-1], flags=cv2.INTER_CUBIC)
        noisy = (enlarged + _NOISE * rng.standard_normal(shape, np.float32) * (enlarged > _NOISE)).clip(0, 1)
        image = wrap(noisy[:, :: -1 if side == "R" else 1], (height_mm / shape[0],) * 2, side, view, "1")
        views.append(images.encoded(image, syntax))
    return views


def _real(index):
    """With the chest wall on the left. They are the table's first INbreast exams that have four views."""
    exams, folder = defaultdict(list), images.SHARED / "mammograms"
    with (folder / "images.csv").open() as file:
        for row in csv.DictReader(file):
            exams[row["exam"]] += [row] * (row["source"] == "inbreast")
    for row in [own for own in exams.values() if len(own) == 4][index]:
        pixels = cv2.imread(str(folder / row["image"]), 0)[:, :: -1 if row["laterality"] == "R" else 1] / 255
        yield pixels, len(pixels) * float(row["row_mm"]), row["laterality"], row["view"]


def _synthetic(index):
    for image in synthetic_study(seed=index):
        pixels = images.pixels(image)[:, :: -1 if image.ImageLaterality == "R" else 1] / 4095
        yield pixels, len(pixels) * image.ImagerPixelSpacing[0], image.ImageLaterality, image.ViewPosition
