"""Labelled images, preprocessed once for training."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from dicomnode.analyses.model_set import ModelSet
from dicomnode.findings import Outline
from dicomnode.imaging import energy_bands
from dicomnode.imaging.preprocessing import Breast, Preprocessing, crop_breast, preprocess
from dicomnode.training.data.cases import Case
from dicomnode.training.data.labelled_image import LabelledImage, Lesion, images, load, naming_the_row
from dicomnode.training.metrics.estimates import OfACase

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
    ignored_mask: np.ndarray
    ignored_regions: list[Outline]


def fit_band_references(cases: Sequence[Case], spacing_mm: float) -> tuple[float, ...]:
    """The median share of each band, with every source given the same say."""
    shares = []
    for source in sorted({case.source for case in cases}):
        own = [case for case in cases if case.source == source]
        for case in own[:: max(1, len(own) // _IMAGES_FOR_REFERENCES)]:
            image = load(case)
            with naming_the_row(case):
                breast = crop_breast(image.pixels, image.spacing, spacing_mm)
            deviations = energy_bands.Bands(breast.pixels, breast.mask, spacing_mm).deviations[:-1]
            shares.append(deviations / np.linalg.norm(deviations))
    return tuple((np.median(shares, axis=0) * _BAND_ENERGY).round(4).tolist())


def source_repeats(examples: Sequence[OfACase]) -> dict[str, int]:
    """Small sources are shown more often, or a network would learn the largest alone."""
    sizes = Counter(example.case.source for example in examples)
    return {source: round(min((max(sizes.values()) / size) ** 0.4, 3)) for source, size in sizes.items()}


def prepare(cases: Sequence[Case], settings: Preprocessing, malignant_only: bool = False) -> list[Example]:
    return [_prepare(image, settings, malignant_only) for image in as_served(cases, settings)]


def as_served(cases: Sequence[Case], settings: Preprocessing) -> Iterator[LabelledImage]:
    """As a node reads them that runs a model with these settings beside the shipped ones."""
    return images(cases, min(settings.coarsest_input_mm, ModelSet.read(None).coarsest_input_mm), "Preprocessing")


def _prepare(image: LabelledImage, settings: Preprocessing, malignant_only: bool) -> Example:
    with naming_the_row(image.case):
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
    ignored = np.zeros_like(breast.mask)
    if image.ignored is not None:
        ignored = cv2.subtract(breast.crop((image.ignored > 0).astype(np.uint8) * 255), lesion_mask)
    return Example(
        image.case, breast, lesions, lesion_mask, np.reshape(spots, (-1, 3)), muscle, ignored, image.ignored_regions()
    )
