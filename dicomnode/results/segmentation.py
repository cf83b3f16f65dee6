"""A Segmentation of one image, on its own pixel grid."""

from collections.abc import Iterator
from typing import NamedTuple

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.valuerep import format_number_as_ds

from dicomnode.exam import statements
from dicomnode.findings import Outline
from dicomnode.imaging.outlines import circle, fill
from dicomnode.reading.dicom_view import DicomExam, DicomView
from dicomnode.results import instance
from dicomnode.results.elements import dataset
from dicomnode.results.pictures import MUSCLE_COLOUR

_ANATOMY = Code("91723000", "SCT", "Anatomical Structure")
_ABNORMAL = Code("49755003", "SCT", "Morphologically Abnormal Structure")
_MUSCLE = Code("60005003", "SCT", "Pectoralis major muscle")
_LESION = Code("52988006", "SCT", "Lesion")
_ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
_GREY = (160, 160, 160)
_NOMINAL_THICKNESS_MM = 1  # a projection has none, but highdicom reads no pixel measures without one
_UNTURNED = (1, 0, 0, 0, 1, 0)  # what viewers assume of an image that states no orientation


class _Segment(NamedTuple):
    label: str
    category: Code
    kind: Code
    colour: tuple[int, int, int]
    regions: list[Outline]
    description: str | None = None


def segmentation(exam: DicomExam, sop_uid: str) -> Dataset:
    [view] = exam.views
    segments = list(_segments(exam, view)) or [_empty_segment(exam, view)]
    algorithm = hd.AlgorithmIdentificationSequence(
        instance.ALGORITHM, _ARTIFICIAL_INTELLIGENCE, instance.algorithm_version(view.outcomes["anatomy"].model_version)
    )
    # highdicom checks and copies every full-size mask several times, so it builds the header around 8 x 8 pixels.
    [source] = instance.sources(exam)
    source.add_new("Rows", "US", 8)
    source.add_new("Columns", "US", 8)
    source.pop("PixelSpacing", None)  # or highdicom asks the image for a slice thickness
    result = hd.seg.Segmentation(
        [source],
        np.ones((1, 8, 8, len(segments)), np.uint8),
        "BINARY",
        [_described(segment, number, algorithm) for number, segment in enumerate(segments, 1)],
        omit_empty_frames=False,
        content_label="CAD_RESEARCH",
        content_description=instance.content_description(exam),
        **instance.identifiers(sop_uid, 9001),
        **instance.equipment(exam),
    )
    set_frames(
        result, [list(map(view.geometry.to_stored, each.regions)) for each in segments], view.geometry.stored_shape
    )
    _set_functional_groups(result, view)
    result.PatientOrientation = view.header.PatientOrientation
    result.SegmentsOverlap = "UNDEFINED" if len(segments) > 1 else "NO"
    result.ImageComments = " ".join(filter(None, (statements.notice(exam.searches), statements.caveat(view))))
    return instance.finish(result, exam, f"CAD segments {view.name}")


def _segments(exam: DicomExam, view: DicomView) -> Iterator[_Segment]:
    """Viewers fill every segment, so the breast is none: it would cover all the tissue."""
    if view.anatomy.muscle:
        yield _Segment("Pectoral muscle", _ANATOMY, _MUSCLE, MUSCLE_COLOUR, [view.anatomy.muscle])
    for mark in exam.marks(view):
        kind, description = mark.marking.in_segmentations, f"Certainty {mark.percent}, {mark.finding.long_axis_mm} mm"
        if specks := mark.finding.specks:
            description += f", {len(specks)} specks"
        regions = [(circle(radius) + (x, y)).tolist() for x, y, radius in specks] or [mark.finding.outline]
        yield _Segment(mark.label, _ABNORMAL, Code(*kind), mark.marking.colour, regions, description)


def _empty_segment(exam: DicomExam, view: DicomView) -> _Segment:
    """A Segmentation must have a segment, even of no pixels."""
    is_searched = all(view.was_searched_by(search.name) for search in exam.searches)
    return _Segment("No marks" if is_searched else "Not fully searched", _ABNORMAL, _LESION, _GREY, [])


def _described(
    segment: _Segment, number: int, algorithm: hd.AlgorithmIdentificationSequence
) -> hd.seg.SegmentDescription:
    item = hd.seg.SegmentDescription(
        number, segment.label, segment.category, segment.kind, "AUTOMATIC", algorithm_identification=algorithm
    )
    item.RecommendedDisplayCIELabValue = list(hd.color.CIELabColor.from_rgb(*segment.colour).value)
    if segment.description:
        item.SegmentDescription = segment.description
    return item


def _set_functional_groups(result: Dataset, view: DicomView) -> None:
    [shared] = result.SharedFunctionalGroupsSequence
    # highdicom shares a lone segment's number between frames, where many readers do not look for it.
    if lone := shared.pop("SegmentIdentificationSequence", None):
        result.PerFrameFunctionalGroupsSequence[0][lone.tag] = lone
    # OHIF crashes without these two, and turns the frames by any difference from the image's orientation.
    spacing = [format_number_as_ds(mm) for mm in view.geometry.stored_spacing]
    shared.PixelMeasuresSequence = [dataset(PixelSpacing=spacing, SliceThickness=_NOMINAL_THICKNESS_MM)]
    orientation = list(view.header.get("ImageOrientationPatient", _UNTURNED))
    shared.PlaneOrientationSequence = [dataset(ImageOrientationPatient=orientation)]


def set_frames(result: Dataset, frames: list[list[np.ndarray]], shape: tuple[int, int]) -> None:
    """Each frame is its polygons. One bit a pixel, unless one would then begin inside a byte, which OHIF misreads."""
    result.Rows, result.Columns = rows, columns = shape
    bits = 8 if len(frames) > 1 and rows * columns % 8 else 1
    data = np.zeros(-(-len(frames) * rows * columns * bits // 16) * 2, np.uint8)
    for frame, polygons in enumerate(frames):
        for polygon in polygons:
            # Only rows that the polygon reaches are drawn, from a row that begins on a byte.
            top, bottom = int(polygon[:, 1].min()) // 8 * 8, min(int(polygon[:, 1].max()) + 1, rows)
            band = fill(polygon - (0, top), (bottom - top, columns)).ravel()
            band = np.packbits(band, bitorder="little") if bits == 1 else band
            start = (frame * rows + top) * columns * bits // 8
            data[start : start + len(band)] |= band
    result.PixelData = data.tobytes()
    result.BitsAllocated, result.BitsStored, result.HighBit = bits, bits, bits - 1
    if bits == 8:
        result.SegmentationType, result.SegmentationFractionalType = "FRACTIONAL", "OCCUPANCY"
        result.MaximumFractionalValue = 1  # so the values are the same zeros and ones
