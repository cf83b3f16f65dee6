"""From stored values to brightness that rises with density."""

import cv2
import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_modality_lut, apply_voi_lut

from dicomnode.reading.attributes import items, number, numbers, term
from dicomnode.reading.triage import UNPROCESSED_CLASSES

_AIR_LEVEL = 0.01  # padding this dark needs no masking
_HIDDEN_LEVEL = 0.02  # this near to black or white, a window leaves no contrast
_MOST_HIDDEN = 0.15  # of the tissue
_SAMPLED_ROWS = 128
_ROWS_AT_ONCE = 16
_WINDOW = ("VOILUTSequence", "WindowCenter", "WindowWidth", "VOILUTFunction")


def display_rule(header: Dataset) -> Dataset:
    """The attributes that decide brightness: the first VOI LUT, or else the first window, if it is usable."""
    rule = Dataset()
    rule.set_original_encoding(False, True, None)
    rule.PhotometricInterpretation = term(header, "PhotometricInterpretation")
    rule.BitsStored = int(number(header, "BitsStored", number(header, "BitsAllocated", 16)))
    rule.PixelRepresentation = int(number(header, "PixelRepresentation", 0))
    if table := _first_table(header, "ModalityLUTSequence"):
        rule.ModalityLUTSequence = [table]
    else:
        rule.RescaleSlope = f"{number(header, 'RescaleSlope', 1) or 1:.9g}"
        rule.RescaleIntercept = f"{number(header, 'RescaleIntercept', 0):.9g}"
    if table := _first_table(header, "VOILUTSequence"):
        rule.VOILUTSequence = [table]
    elif numbers(header, "WindowCenter") and number(header, "WindowWidth", 0) > 1:
        rule.WindowCenter = f"{number(header, 'WindowCenter', 0):.9g}"
        rule.WindowWidth = f"{number(header, 'WindowWidth', 0):.9g}"
        if (function := term(header, "VOILUTFunction")) in ("SIGMOID", "LINEAR_EXACT"):
            rule.VOILUTFunction = function
    return rule


def brightness_table(header: Dataset, stored: np.ndarray) -> np.ndarray:
    """Brightness from 0 to 1, indexed by stored value. Negative values index from the end.

    The first window applies, unless it would turn a good part of the breast black or white.
    """
    rule = display_rule(header)
    windowed = _table(rule, header)
    for keyword in _WINDOW:
        rule.pop(keyword, None)
    whole = _table(rule, header)
    step = max(1, len(stored) // _SAMPLED_ROWS)
    sample = replace_padding(stored[::step, ::step], header, whole)
    shown = windowed[sample[_is_tissue(whole[sample])]]
    hidden = np.count_nonzero((shown < _HIDDEN_LEVEL) | (shown > 1 - _HIDDEN_LEVEL))
    return whole if hidden > _MOST_HIDDEN * shown.size else windowed


def looked_up(stored: np.ndarray, table: np.ndarray) -> np.ndarray:
    """A few rows at a time, since NumPy first widens every index to 64 bits."""
    brightness = np.empty(stored.shape, table.dtype)
    for top in range(0, len(stored), _ROWS_AT_ONCE):
        rows = slice(top, top + _ROWS_AT_ONCE)
        table.take(stored[rows], out=brightness[rows], mode="wrap")
    return brightness


def _is_tissue(brightness: np.ndarray) -> np.ndarray:
    levels = cv2.normalize(brightness, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    return cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)[1] > 0


def _table(rule: Dataset, header: Dataset) -> np.ndarray:
    count = 2**rule.BitsStored
    stored = np.roll(np.arange(count) - count // 2, count // 2) if rule.PixelRepresentation else np.arange(count)
    values = apply_modality_lut(stored, rule)
    dense_is_low = rule.PhotometricInterpretation == "MONOCHROME1"
    if header.SOPClassUID in UNPROCESSED_CLASSES:
        # Sign +1 means that lower values are less X-ray intensity, so denser tissue.
        dense_is_low = number(header, "PixelIntensityRelationshipSign", 1 if dense_is_low else -1) > 0
        if term(header, "PixelIntensityRelationship") == "LIN":
            intensity = values if dense_is_low else values.max() - values
            values, dense_is_low = np.log(np.maximum(intensity, 1.0)), True
    else:
        values = apply_voi_lut(np.rint(values).astype(np.int64) if "VOILUTSequence" in rule else values, rule)
    values = values.astype(np.float64) * (-1 if dense_is_low else 1)
    return ((values - values.min()) / (np.ptp(values) or 1)).astype(np.float32)


def replace_padding(stored: np.ndarray, header: Dataset, table: np.ndarray) -> np.ndarray:
    """Give padding the value of air. Tissue that saturates to the same value does not reach the border."""
    bounds = numbers(header, "PixelPaddingValue") + numbers(header, "PixelPaddingRangeLimit")
    if not bounds:
        return stored
    # An implicit VR leaves open whether the value is signed.
    low, high = sorted(np.array([bounds[0], bounds[-1]], np.int64).astype(stored.dtype).tolist())
    if table.take(np.arange(low, high + 1), mode="wrap").max() <= _AIR_LEVEL:
        return stored
    padded = np.pad((stored >= low) & (stored <= high), 1, constant_values=True).view(np.uint8)
    cv2.floodFill(padded, None, (0, 0), 2)
    is_padding = padded[1:-1, 1:-1] == 2
    sample = stored[::4, ::4][~is_padding[::4, ::4]]
    if not sample.size:
        return stored
    # The darkest value that occurs: a far darker one would make real air look like tissue.
    has_air = _has_flat_dark_area(table[sample])
    darkest = sample[table[sample].argmin()] if has_air else _darkest_stored_value(table, stored)
    return np.where(is_padding, darkest, stored)


def _has_flat_dark_area(brightness: np.ndarray) -> bool:
    darkest, tenth, brightest = np.percentile(brightness, (0.5, 10, 99))
    return bool(tenth - darkest < 0.04 * (brightest - darkest))


def _darkest_stored_value(table: np.ndarray, stored: np.ndarray) -> np.ndarray:
    index = int(table.argmin())
    is_negative = stored.dtype.kind == "i" and index >= len(table) // 2
    return np.array(index - len(table) * is_negative, stored.dtype)


def _first_table(header: Dataset, keyword: str) -> Dataset | None:
    """A copy with its entries as 16-bit numbers, whichever VR and byte order they came in."""
    for item in items(header, keyword)[:1]:
        descriptor, data = [int(value) for value in numbers(item, "LUTDescriptor")], item.get("LUTData")
        if len(descriptor) != 3 or data is None:
            continue
        count = descriptor[0] % 2**16 or 2**16
        if isinstance(data, bytes):
            word = ">u2" if header.original_encoding[1] is False else "<u2"
            data = np.frombuffer(data, word if len(data) >= 2 * count else "u1")
        if np.size(data) >= count > 1:
            entries = np.asarray(data)[:count].astype("<u2")
            if keyword == "VOILUTSequence":  # its output range is that of its depth
                depth = min(max(descriptor[2], int(entries.max()).bit_length(), 1), 16)
                entries = np.rint(entries * (0xFFFF / (2**depth - 1))).astype("<u2")
            table = Dataset()
            table.add_new("LUTDescriptor", "SS" if descriptor[1] < 0 else "US", [count % 2**16, descriptor[1], 16])
            table.add_new("LUTData", "OW", entries.tobytes())
            return table
    return None
