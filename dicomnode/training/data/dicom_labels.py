"""DICOM images and masks in a table. Imported only when a table has some."""

from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset, uid

from dicomnode import MANUFACTURER
from dicomnode.errors import NotAnalysable
from dicomnode.findings import Spacing
from dicomnode.reading.attributes import items, text
from dicomnode.reading.decoders import stored_pixels
from dicomnode.reading.description import Description, describe
from dicomnode.reading.mammogram import Mammogram, read_mammogram
from dicomnode.reading.triage import CAPTURE_CLASSES


def read_image(path: Path, coarsest_mm: float, stated_spacing: Spacing | None) -> tuple[Mammogram, Description]:
    """As the node would read it."""
    description = describe(path, stated_spacing)
    if description.reason:
        raise NotAnalysable(f"the node does not analyse this image: {description.reason}")
    return read_mammogram(path, coarsest_mm, stated_spacing), description


def read_mask(path: Path, image_uid: str | None, of_muscle: bool) -> np.ndarray:
    """Labels on the stored grid, from a SEG or, as CBIS-DDSM has them, from a Secondary Capture."""
    mask = pydicom.dcmread(path, force=True)
    if mask.get("SOPClassUID") == uid.SegmentationStorage:
        return _segments(mask, path, image_uid, of_muscle)
    if mask.get("SOPClassUID") not in CAPTURE_CLASSES:
        raise NotAnalysable(f"{path.name} is neither a picture nor a DICOM SEG")
    try:
        return stored_pixels(mask).astype(np.uint16)
    except (ValueError, RuntimeError, AttributeError) as error:
        raise NotAnalysable(f"the pixel data of {path.name} is damaged") from error


def _segments(seg: Dataset, path: Path, image_uid: str | None, of_muscle: bool) -> np.ndarray:
    """Segments labelled Breast or Pectoral... are no lesions."""
    names = {item.SegmentNumber: text(item, "SegmentLabel").lower() for item in items(seg, "SegmentSequence")}
    wanted = {number for number, name in names.items() if ("pector" in name) == of_muscle and name != "breast"}
    if of_muscle and not wanted:
        if len(names) > 1 or text(seg, "Manufacturer") == MANUFACTURER:  # our own lone segment may be a mark
            raise NotAnalysable(f'{path.name} has no segment with "pectoral" in its label')
        wanted = set(names)
    frames = seg.pixel_array.reshape(-1, seg.Rows, seg.Columns) > seg.get("MaximumFractionalValue", 1) / 2
    labels, is_for_image = np.zeros(frames.shape[1:], np.uint16), False
    for frame, groups in zip(frames, seg.PerFrameFunctionalGroupsSequence, strict=True):
        [segment] = _group(seg, groups, "SegmentIdentificationSequence")
        sources = {
            text(source, "ReferencedSOPInstanceUID")
            for derivation in _group(seg, groups, "DerivationImageSequence")
            for source in items(derivation, "SourceImageSequence")
        }
        if not image_uid or not sources or image_uid in sources:
            is_for_image = True
            if segment.ReferencedSegmentNumber in wanted:
                labels[frame] = segment.ReferencedSegmentNumber
    if not is_for_image:
        raise NotAnalysable(f"{path.name} segments another image")
    return labels


def _group(seg: Dataset, frame_groups: Dataset, keyword: str) -> list[Dataset]:
    holders = [frame_groups, *items(seg, "SharedFunctionalGroupsSequence")]
    return next(filter(None, (items(holder, keyword) for holder in holders)), [])
