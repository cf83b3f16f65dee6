"""Labelled images, preprocessed once for training."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rich.progress import track

from dicomnode.imaging import energy_bands
from dicomnode.imaging.preprocessing import Breast, Preprocessing, crop_breast, preprocess
from dicomnode.training.data.cases import Case
from dicomnode.training.data.labelled_image import Lesion, load, naming_the_row

_IMAGES_FOR_REFERENCES = 40  # of each source
_BAND_ENERGY = 0.5  # the bands' root sum of squares, level with the low-pass


@dataclass(frozen=True)
class Example:
    case: Case
    breast: Breast
    lesions: list[Lesion]
    lesion_mask: np.ndarray  # 0 to 255 on the breast's grid, as is the muscle
    lesion_spots: np.ndarray  # x, y and diameter, in the breast's pixels
    muscle: np.ndarray | None


def fit_band_references(cases: Sequence[Case], spacing_mm: float) -> tuple[float, ...]:
    """The median share of each band, with every source given the same say."""
    shares = []
    for source in sorted({case.source for case in cases}):
        own = [case for case in cases if case.source == source]
        for case in own[:: max(1, len(own) // _IMAGES_FOR_REFERENCES)]:
            image = load(case)
            with naming_the_row(case):
                breast = crop_breast(image.pixels, image.spacing, spacing_mm)
            bands = energy_bands.split_bands(breast.pixels, breast.mask, spacing_mm)
            deviations = energy_bands.band_statistics(bands, breast.mask, spacing_mm)[:-1, 1]
            shares.append(deviations / np.linalg.norm(deviations))
    return tuple((np.median(shares, axis=0) * _BAND_ENERGY).round(4).tolist())


def source_repeats(examples: Sequence[Example]) -> dict[str, int]:
    """Small sources are shown more often, or a network would learn the largest alone."""
    sizes = Counter(example.case.source for example in examples)
    return {source: round(min((max(sizes.values()) / size) ** 0.4, 3)) for source, size in sizes.items()}


def prepare(cases: Sequence[Case], settings: Preprocessing, malignant_only: bool = False) -> list[Example]:
    return [_prepare(case, settings, malignant_only) for case in track(cases, "Preprocessing", transient=True)]


def _prepare(case: Case, settings: Preprocessing, malignant_only: bool) -> Example:
    image = load(case)
    with naming_the_row(case):
        breast = preprocess(image.pixels, image.spacing, settings)
    lesions = [lesion for lesion in image.lesions() if lesion.malignant or not malignant_only]
    lesion_mask, spots = np.zeros_like(breast.mask), []
    for lesion in lesions:
        mask = breast.crop(image.mask_of(lesion).astype(np.uint8) * 255)
        rows, columns = np.nonzero(mask > 127)
        if len(rows):
            lesion_mask = np.maximum(lesion_mask, mask)
            spots.append((columns.mean(), rows.mean(), lesion.diameter_mm / settings.spacing_mm))
    muscle = None if image.muscle is None else breast.crop((image.muscle > 0).astype(np.uint8) * 255)
    return Example(case, breast, lesions, lesion_mask, np.reshape(spots, (-1, 3)), muscle)
