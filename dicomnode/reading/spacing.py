"""The size of a pixel in the breast."""

from collections.abc import Sequence

import numpy as np
from pydicom import Dataset
from pydicom.valuerep import format_number_as_ds

from dicomnode.errors import NotAnalysable, UserError
from dicomnode.findings import Spacing
from dicomnode.reading.attributes import number, numbers, text
from dicomnode.reading.limits import LONGEST_SIDE_MM, SPACING_RANGE_MM

SPACING_KEYWORDS = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing")
_MAGNIFICATION_RANGE = (0.95, 2.5)


def magnification(header: Dataset) -> float:
    return number(header, "EstimatedRadiographicMagnificationFactor", 1.0) or 1.0


def pixel_spacing(header: Dataset) -> Spacing:
    stated, at_detector = _pair(header, "PixelSpacing"), _pair(header, "ImagerPixelSpacing")
    if stated is None and at_detector is None:
        at_detector = _pair(header, "NominalScannedPixelSpacing")  # of a digitised film
    if stated is not None and (at_detector is None or text(header, "PixelSpacingCalibrationType")):
        spacing = stated
    elif at_detector is None:
        raise NotAnalysable("the header has no usable PixelSpacing or ImagerPixelSpacing")
    elif stated is None or np.allclose(stated, at_detector, rtol=0.002):
        # PS3.3 10.7.1.1: a PixelSpacing equal to ImagerPixelSpacing has not been corrected.
        if not _within(magnification(header), _MAGNIFICATION_RANGE):
            raise NotAnalysable(f"the magnification factor {magnification(header):g} is not plausible")
        spacing = at_detector / magnification(header)
    elif _within(at_detector / stated, _MAGNIFICATION_RANGE):
        spacing = stated
    else:
        raise NotAnalysable(f"PixelSpacing ({_mm(stated)}) contradicts ImagerPixelSpacing ({_mm(at_detector)})")
    if not _within(spacing, SPACING_RANGE_MM):
        raise NotAnalysable("the pixel spacing ({}) is outside {} to {} mm".format(_mm(spacing), *SPACING_RANGE_MM))
    size = spacing * (number(header, "Rows", 0), number(header, "Columns", 0))
    if size.max() > LONGEST_SIDE_MM:
        raise NotAnalysable(f"the pixel spacing makes the image {_mm(size)}, larger than any detector")
    return float(spacing[0]), float(spacing[1])


def why_no_spacing(header: Dataset) -> str | None:
    try:
        pixel_spacing(header)
    except NotAnalysable as error:
        return str(error)
    return None


def checked_spacing(mm: float | Sequence[float]) -> Spacing:
    """What a user states: one number, or the distance between rows and then that between columns."""
    pair = np.ravel(mm)
    if len(pair) not in (1, 2) or pair.dtype.kind not in "fi" or not _within(pair, SPACING_RANGE_MM):
        raise UserError("the spacing must be one or two numbers from {} to {} mm".format(*SPACING_RANGE_MM))
    return float(pair[0]), float(pair[-1])


def supply_spacing(header: Dataset, spacing: Spacing | None) -> bool:
    """Gives a header that has no spacing the user's, and says whether it did. Even an unusable one of its own stays."""
    if not spacing or any(_pair(header, keyword) is not None for keyword in SPACING_KEYWORDS):
        return False
    header.add_new("PixelSpacing", "DS", [format_number_as_ds(mm) for mm in spacing])
    return True


def _pair(header: Dataset, keyword: str) -> np.ndarray | None:
    found = numbers(header, keyword)
    return np.resize(found, 2) if len(found) in (1, 2) and min(found) > 0 else None


def _within(values: np.ndarray | float, bounds: tuple[float, float]) -> bool:
    return bool(np.all((bounds[0] <= values) & (values <= bounds[1])))


def _mm(pair: np.ndarray) -> str:
    return f"{pair[0]:.4g} x {pair[1]:.4g} mm"
