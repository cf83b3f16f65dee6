"""A table row's image and labels, loaded."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from dicomnode.detection.findings import Point, Spacing
from dicomnode.errors import UserError
from dicomnode.training.table import Case

PICTURE_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".pgm", ".bmp"}


@dataclass(frozen=True)
class Lesion:
    label: int
    centre: Point
    diameter_mm: float
    malignant: bool | None


@dataclass(frozen=True)
class LabelledImage:
    case: Case
    pixels: np.ndarray
    spacing: Spacing
    is_mlo: bool
    lesion_labels: np.ndarray | None
    muscle: np.ndarray | None

    def lesions(self) -> list[Lesion]:
        if self.lesion_labels is None:
            return []
        found, malignant = [], self.case.malignant_labels
        for label in np.unique(self.lesion_labels[self.lesion_labels > 0]).tolist():
            rows, columns = np.nonzero(self.lesion_labels == label)
            centre = ((columns.mean() + 0.5) * self.spacing[1], (rows.mean() + 0.5) * self.spacing[0])
            diameter = 2 * np.sqrt(len(rows) * self.spacing[0] * self.spacing[1] / np.pi)
            found.append(Lesion(label, centre, diameter, None if malignant is None else label in malignant))
        return found


def load(case: Case) -> LabelledImage:
    if case.row_mm is None or case.column_mm is None:
        raise UserError(f"{case.where}: a picture needs row_mm and column_mm")
    pixels = _read_picture(case, case.image)
    lesions, muscle = (path and _read_picture(case, path) for path in (case.lesion_mask, case.pectoral_mask))
    return LabelledImage(case, pixels, (case.row_mm, case.column_mm), case.view == "MLO", lesions, muscle)


def _read_picture(case: Case, path: Path) -> np.ndarray:
    pixels = cv2.imread(str(path), cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        raise UserError(f"{case.where}: {path} cannot be read as a picture")
    return pixels
