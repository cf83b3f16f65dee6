"""Cuttings from a breast at a fine spacing, each with room for its close-up to turn and shrink."""

from dataclasses import dataclass

import numpy as np

from dicomnode.analyses.analysis import DecodedImage
from dicomnode.findings import Point
from dicomnode.imaging.close_ups import SIDE, Framing, close_up, levelled_close_up
from dicomnode.imaging.preprocessing import Breast
from dicomnode.training.data.cases import Case
from dicomnode.training.data.labelled_image import LabelledImage, Lesion, naming_the_row


@dataclass(frozen=True)
class Cutting:
    case: Case
    pixels: np.ndarray
    tissue: np.ndarray
    lesion_mask: np.ndarray  # 0 to 255
    view: np.ndarray
    lesion: Lesion | None

    def seen(self, view: np.ndarray) -> np.ndarray:
        return levelled_close_up(self.pixels, self.tissue, view)

    def lesion_in(self, view: np.ndarray) -> np.ndarray:
        return close_up(self.lesion_mask, view, 0) / np.float32(255)


def fine_breast(image: LabelledImage, spacing_mm: float) -> Breast:
    with naming_the_row(image.case):
        return DecodedImage(image.pixels, image.spacing, image.is_mlo).refined(spacing_mm)


def cut_lesions(image: LabelledImage, fine: Breast, framing: Framing) -> list[Cutting]:
    masks = ((lesion, fine.crop(image.mask_of(lesion).astype(np.uint8) * 255)) for lesion in image.lesions())
    return [
        # The search's outlines, which frame the close-ups in a node, are a little loose.
        _cut(image.case, fine, mask, lesion.centre, framing.view(fine, lesion.centre, 1.1 * lesion.diameter_mm), lesion)
        for lesion, mask in masks
        if (mask & fine.mask).any()
    ]


def cut_tissue(case: Case, fine: Breast, framing: Framing, centre: Point, diameter_mm: float) -> Cutting:
    return _cut(case, fine, np.zeros_like(fine.mask), centre, framing.view(fine, centre, diameter_mm), None)


def _cut(case: Case, fine: Breast, mask: np.ndarray, centre: Point, view: np.ndarray, lesion: Lesion | None) -> Cutting:
    middle, reach = np.array(fine.from_image_mm(centre)), 1.5 * SIDE / view[0, 0]
    (left, top), (right, bottom) = (each.clip(0).astype(int) for each in (middle - reach, middle + reach))
    view[:, 2] += view[0, 0] * np.array([left, top])
    pixels, tissue, mask = (each[top:bottom, left:right].copy() for each in (fine.pixels, fine.mask, mask))
    return Cutting(case, pixels, tissue, mask, view, lesion)
