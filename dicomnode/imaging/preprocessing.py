"""From a whole image to the normalised breast that the networks see."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from dicomnode.findings import Outline, Point, Spacing
from dicomnode.imaging import energy_bands
from dicomnode.imaging.breast_mask import find_breast, is_chest_wall_on_left
from dicomnode.imaging.plausibility import check_breast
from dicomnode.imaging.resampling import halve_towards, resample, resize

BREAST_MM = 0.4  # the breast is found at this spacing


class Preprocessing(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    spacing_mm: float = Field(default=BREAST_MM, gt=0)
    band_references: tuple[float, ...] = ()  # fitted on the training images
    normalise_before_resampling: bool = False
    unit_range: bool = False

    @property
    def coarsest_input_mm(self) -> float:
        """How far an image may be reduced before it is preprocessed."""
        return 0.0 if self.normalise_before_resampling else 0.75 * self.spacing_mm


@dataclass(frozen=True)
class Breast:
    """The breast's box, chest wall on the left, with its way back to the image."""

    pixels: np.ndarray
    mask: np.ndarray
    spacing: Spacing
    box: tuple[slice, slice]  # in the resampled image
    resampled_shape: tuple[int, ...]
    mirrored: bool

    def crop(self, whole: np.ndarray) -> np.ndarray:
        """Bring anything that covers the whole image, such as a label, onto this grid."""
        part = cv2.resize(whole, self.resampled_shape[::-1], interpolation=cv2.INTER_AREA)[self.box]
        return np.ascontiguousarray(part[:, ::-1] if self.mirrored else part)

    def to_image_mm(self, points: np.ndarray) -> Outline:
        rows, columns = self.box
        x = columns.stop - points[:, 0] if self.mirrored else columns.start + points[:, 0]
        millimetres = np.column_stack([x, rows.start + points[:, 1]]) * self.spacing[::-1]
        return [(x, y) for x, y in millimetres.round(2).tolist()]

    def from_image_mm(self, point: Point) -> Point:
        rows, columns = self.box
        x, y = point[0] / self.spacing[1], point[1] / self.spacing[0]
        return columns.stop - x if self.mirrored else x - columns.start, y - rows.start


def crop_breast(pixels: np.ndarray, spacing: Spacing, spacing_mm: float) -> Breast:
    resampled, exact_spacing = resample(pixels, spacing, spacing_mm)
    return _crop(resampled, find_breast(resampled, spacing_mm), exact_spacing)


def _crop(resampled: np.ndarray, mask: np.ndarray, exact_spacing: Spacing) -> Breast:
    left, top, width, height = cv2.boundingRect(mask)
    box = np.s_[top : top + height, left : left + width]
    mirrored = not is_chest_wall_on_left(resampled[box], mask[box])
    cropped, mask = (np.ascontiguousarray(each[box][:, :: -1 if mirrored else 1]) for each in (resampled, mask))
    return Breast(cropped, mask, exact_spacing, box, resampled.shape, mirrored)


def crop_whole_breast(pixels: np.ndarray, spacing: Spacing, spacing_mm: float) -> Breast:
    """Every network's input passes here, so this is where an image that shows no whole breast is refused."""
    resampled, exact_spacing = resample(pixels, spacing, spacing_mm)
    mask = find_breast(resampled, spacing_mm)
    check_breast(resampled, mask, spacing_mm)
    return _crop(resampled, mask, exact_spacing)


def preprocess(
    pixels: np.ndarray,
    spacing: Spacing,
    settings: Preprocessing,
    cropped: Breast | None = None,
    bands: energy_bands.Bands | None = None,
) -> Breast:
    """The last two, at the settings' spacing, save work for a caller that has them."""
    breast = cropped or crop_whole_breast(pixels, spacing, settings.spacing_mm)
    band_mm = min(*spacing, settings.spacing_mm) if settings.normalise_before_resampling else settings.spacing_mm
    if band_mm < settings.spacing_mm:
        normalised = _normalise_finely(pixels, spacing, band_mm, breast, settings)
    else:
        bands = bands or energy_bands.Bands(breast.pixels, breast.mask, band_mm)
        normalised = bands.normalised(settings.band_references)
    if settings.unit_range:
        normalised = (normalised - energy_bands.LOWEST) / (energy_bands.HIGHEST - energy_bands.LOWEST)
    return replace(breast, pixels=normalised)


def refine(pixels: np.ndarray, spacing: Spacing, breast: Breast, spacing_mm: float) -> Breast:
    """The same box on a finer grid, in the image's own grey levels, with nothing outside the skin line."""
    factor = max(1, round(breast.spacing[0] / spacing_mm))
    rows, columns = (factor * side for side in breast.resampled_shape)
    down, across = (slice(factor * each.start, factor * each.stop) for each in breast.box)
    whole = resize(halve_towards(pixels, spacing, spacing_mm)[0], (rows, columns), cv2.INTER_CUBIC)
    mask = cv2.resize(breast.mask, None, fx=factor, fy=factor, interpolation=cv2.INTER_NEAREST)
    fine = whole[down, across][:, :: -1 if breast.mirrored else 1] * mask
    fine_spacing = (breast.spacing[0] / factor, breast.spacing[1] / factor)
    return Breast(fine, mask, fine_spacing, (down, across), (rows, columns), breast.mirrored)


def air_value(settings: Preprocessing) -> float:
    return energy_bands.LOWEST if settings.band_references and not settings.unit_range else 0.0


def _normalise_finely(
    pixels: np.ndarray, spacing: Spacing, band_mm: float, breast: Breast, settings: Preprocessing
) -> np.ndarray:
    fine, _ = resample(pixels, spacing, band_mm)
    mask = np.zeros(breast.resampled_shape, np.uint8)
    mask[breast.box] = breast.mask[:, ::-1] if breast.mirrored else breast.mask
    fine_mask = cv2.resize(mask, fine.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    normalised = energy_bands.Bands(fine, fine_mask, band_mm).normalised(settings.band_references)
    return breast.crop(resize(normalised, (mask.shape[0], mask.shape[1])))
