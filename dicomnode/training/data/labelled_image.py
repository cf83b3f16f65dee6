"""A table row's image and labels, loaded."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from rich.console import Console
from rich.progress import track

from dicomnode.errors import NotAnalysable, UserError
from dicomnode.findings import Outline, Point, Spacing
from dicomnode.training.data.cases import Case

PICTURE_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".pgm", ".bmp"}
_MOST_LESIONS = 20


@dataclass(frozen=True)
class Lesion:
    label: int
    centre: Point
    diameter_mm: float
    malignant: bool | None
    boxes: Sequence[tuple[float, ...]] = ()  # of a cluster: left, top, right and bottom in mm


@dataclass(frozen=True)
class LabelledImage:
    case: Case
    pixels: np.ndarray
    spacing: Spacing
    mask_spacing: Spacing  # masks keep the stored size when the pixels are reduced
    to_upright_mm: Callable[[np.ndarray], np.ndarray]  # from the table's (column, row)
    lesion_labels: np.ndarray | None
    muscle: np.ndarray | None
    ignored: np.ndarray | None

    @property
    def is_mlo(self) -> bool:
        return self.case.view == "MLO"

    @property
    def nipple(self) -> Point | None:
        if self.case.nipple_row is None:
            return None
        [(x, y)] = self.to_upright_mm(np.array([[self.case.nipple_column, self.case.nipple_row]]) + 0.5).tolist()
        return x, y

    def clusters(self) -> list[Lesion]:
        """An image's boxes are one cluster."""
        if self.case.finding == "none" or not self.case.cluster_boxes:
            return []
        corners = np.sort(self.to_upright_mm(np.reshape(self.case.cluster_boxes, (-1, 2))).reshape(-1, 2, 2), axis=1)
        (x, y), size = corners[0].mean(axis=0), np.ptp(corners[0], axis=0).max()
        return [Lesion(1, (x, y), size, None, list(map(tuple, corners.reshape(-1, 4).tolist())))]

    def ignored_regions(self) -> list[Outline]:
        if self.ignored is None:
            return []
        contours, _ = cv2.findContours((self.ignored > 0).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        return [((contour[:, 0] + 0.5) * self.mask_spacing[::-1]).tolist() for contour in contours]

    def mask_of(self, lesion: Lesion) -> np.ndarray:
        return np.asarray(self.lesion_labels == lesion.label)

    def lesions(self) -> list[Lesion]:
        if self.lesion_labels is None:
            return []
        found, malignant, (row_mm, column_mm) = [], self.case.malignant_labels, self.mask_spacing
        for label in np.unique(self.lesion_labels[self.lesion_labels > 0]).tolist():
            rows, columns = np.nonzero(self.lesion_labels == label)
            centre = ((columns.mean() + 0.5) * column_mm, (rows.mean() + 0.5) * row_mm)
            diameter = 2 * np.sqrt(len(rows) * row_mm * column_mm / np.pi)
            found.append(Lesion(label, centre, diameter, None if malignant is None else label in malignant))
        return found


@contextmanager
def naming_the_row(case: Case) -> Iterator[None]:
    """An image that cannot be analysed stops the run: leaving it out would flatter the figures."""
    try:
        yield
    except NotAnalysable as error:
        raise UserError(f"{case.where}: {error}") from error


def images(cases: Sequence[Case], coarsest_mm: float, description: str) -> Iterator[LabelledImage]:
    return (load(case, coarsest_mm) for case in track(cases, description, console=Console(stderr=True), transient=True))


def load(case: Case, coarsest_mm: float = 0.0) -> LabelledImage:
    """A DICOM image is reduced towards `coarsest_mm` before its LUT applies, as in a node."""
    with naming_the_row(case):
        image = _load(case, coarsest_mm)
    if case.finding == "lesion" and image.lesion_labels is not None and not image.lesion_labels.any():
        raise UserError(f'{case.where}: the finding is "lesion", but the lesion_mask is empty')
    return image


def _load(case: Case, coarsest_mm: float) -> LabelledImage:
    stated_spacing = (case.row_mm, case.column_mm) if case.row_mm and case.column_mm else None
    if case.image.suffix.lower() in PICTURE_SUFFIXES:
        if not stated_spacing:
            raise NotAnalysable("a picture needs row_mm and column_mm")
        pixels = _read_picture(case.image)
        masks = _masks(case, pixels.shape, None)
        return LabelledImage(
            case, pixels, stated_spacing, stated_spacing, partial(np.multiply, stated_spacing[::-1]), *masks
        )

    from dicomnode.training.data.dicom_labels import read_image

    mammogram, description = read_image(case.image, coarsest_mm, stated_spacing)
    # The node pairs views by their headers. Only a row that must state the spacing fills in what else those lack.
    side, view = (case.laterality, case.view) if stated_spacing else (None, "")
    case = case.model_copy(update={"laterality": description.laterality or side, "view": description.view or view})
    geometry = mammogram.geometry
    stored_masks = _masks(case, geometry.stored_shape, description.sop_uid)
    masks = [None if mask is None else geometry.upright(mask) for mask in stored_masks]
    mask_spacing = geometry.upright_spacing(geometry.stored_spacing)
    return LabelledImage(case, mammogram.pixels, mammogram.spacing, mask_spacing, geometry.to_upright, *masks)


def _masks(case: Case, shape: tuple[int, ...], sop_uid: str | None) -> list[np.ndarray | None]:
    def read(path: Path | None, of_muscle: bool = False) -> np.ndarray | None:
        if not path:
            return None
        if path.suffix.lower() in PICTURE_SUFFIXES:
            mask = _read_mask(path)
        else:
            from dicomnode.training.data.dicom_labels import read_mask

            mask = read_mask(path, sop_uid, of_muscle)
        if mask.shape != shape:
            raise NotAnalysable(f"{path.name} has {mask.shape} rows and columns, and its image has {shape}")
        return _number_lesions(mask, path) if path is case.lesion_mask else mask

    return [read(case.lesion_mask), read(case.pectoral_mask, of_muscle=True), read(case.ignore_mask)]


def _read_picture(path: Path) -> np.ndarray:
    pixels = cv2.imread(str(path), cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        raise NotAnalysable(f"{path} cannot be read as a picture")
    return pixels


def _read_mask(path: Path) -> np.ndarray:
    """Labelling tools save labels as palette indices, which OpenCV would turn into grey levels."""
    try:
        with Image.open(path) as picture:
            return np.array(picture if len(picture.getbands()) == 1 else picture.convert("L")).astype(np.uint16)
    except OSError as error:
        raise NotAnalysable(f"{path} cannot be read as a picture") from error


def _number_lesions(mask: np.ndarray, path: Path) -> np.ndarray:
    """In a black-and-white mask, each white region is a lesion."""
    values = np.unique(mask[mask > 0])
    if len(values) > _MOST_LESIONS:
        raise NotAnalysable(f"{path.name} has {len(values)} grey levels: save masks without smoothing or JPEG")
    if values.tolist() in ([255], [65535]):
        return cv2.connectedComponents((mask > 0).view(np.uint8))[1]
    return mask
