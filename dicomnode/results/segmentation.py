"""A binary Segmentation of one image, on its own pixel grid."""

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.coding import Code

from dicomnode.exam import statements
from dicomnode.findings import Outline
from dicomnode.imaging.outlines import fill
from dicomnode.reading.dicom_view import DicomExam, DicomMark
from dicomnode.results import instance

_ANATOMY = Code("91723000", "SCT", "Anatomical Structure")
_ABNORMAL = Code("49755003", "SCT", "Morphologically Abnormal Structure")
_MUSCLE = Code("60005003", "SCT", "Pectoralis major muscle")
_ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
_COLOURS = {instance.BREAST: (120, 170, 220), _MUSCLE: (90, 200, 140)}


def segmentation(exam: DicomExam, sop_uid: str) -> Dataset:
    [view] = exam.views
    regions: list[tuple[str, Code, Outline, DicomMark | None]] = [
        ("Breast", instance.BREAST, view.anatomy.breast, None)
    ]
    if view.anatomy.muscle:
        regions.append(("Pectoral muscle", _MUSCLE, view.anatomy.muscle, None))
    regions += [
        (mark.label, Code(*mark.marking.in_segmentations), mark.finding.outline, mark) for mark in exam.marks(view)
    ]
    algorithm = hd.AlgorithmIdentificationSequence(
        instance.ALGORITHM, _ARTIFICIAL_INTELLIGENCE, instance.algorithm_version(view.outcomes["anatomy"].model_version)
    )
    segments = []
    for number, (label, kind, _, mark) in enumerate(regions, 1):
        segment = hd.seg.SegmentDescription(
            number, label, _ABNORMAL if mark else _ANATOMY, kind, "AUTOMATIC", algorithm_identification=algorithm
        )
        segment.RecommendedDisplayCIELabValue = list(
            hd.color.CIELabColor.from_rgb(*(mark.marking.colour if mark else _COLOURS[kind])).value
        )
        if mark:
            segment.SegmentDescription = f"Certainty {mark.percent}, {mark.finding.long_axis_mm} mm"
        segments.append(segment)

    # highdicom checks and copies every full-size mask several times, so it builds the header around 8 x 8 pixels.
    [source] = instance.sources(exam)
    source.add_new("Rows", "US", 8)
    source.add_new("Columns", "US", 8)
    source.pop("PixelSpacing", None)  # pixel measures need a slice thickness, which a projection does not have
    result = hd.seg.Segmentation(
        [source],
        np.ones((1, 8, 8, len(segments)), np.uint8),
        "BINARY",
        segments,
        omit_empty_frames=False,
        content_label="CAD_RESEARCH",
        content_description=instance.content_description(exam),
        **instance.identifiers(sop_uid, 9001),
        **instance.equipment(exam),
    )
    result.Rows, result.Columns = view.geometry.stored_shape
    result.PixelData = pack_frames(
        [view.geometry.to_stored(outline) for _, _, outline, _ in regions], view.geometry.stored_shape
    )
    # highdicom shares a lone segment's number between frames, where many readers do not look for it.
    if lone := result.SharedFunctionalGroupsSequence[0].pop("SegmentIdentificationSequence", None):
        result.PerFrameFunctionalGroupsSequence[0][lone.tag] = lone
    result.PatientOrientation = view.header.PatientOrientation
    result.SegmentsOverlap = "YES" if len(segments) > 1 else "NO"
    result.ImageComments = " ".join(filter(None, (statements.notice(exam.searches), statements.caveat(view))))
    return instance.finish(result, exam, f"CAD segments {view.name}")


def pack_frames(polygons: list[np.ndarray], shape: tuple[int, int]) -> bytes:
    """One bit a pixel, with no padding between frames (PS3.5 8.1.1). Only rows that a polygon reaches are drawn."""
    rows, columns = shape
    packed = np.zeros(-(-len(polygons) * rows * columns // 16) * 2, np.uint8)
    for frame, polygon in enumerate(polygons):
        top, bottom = max(int(polygon[:, 1].min()) - 1, 0), min(int(polygon[:, 1].max()) + 2, rows)
        bits = fill(polygon - (0, top), (bottom - top, columns)).ravel()
        start, shift = divmod((frame * rows + top) * columns, 8)
        band = np.packbits(np.pad(bits, (shift, 0)) if shift else bits, bitorder="little")
        packed[start : start + len(band)] |= band
    return packed.tobytes()
