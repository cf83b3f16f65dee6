"""How many objects of a kind an exam gets."""

from dicomnode.kinds import Kind
from dicomnode.reading.attributes import text
from dicomnode.reading.dicom_view import DicomExam, DicomView

# One presentation state serves all views, unless they differ in something that it can say only once.
_STATE_WIDE = ("SOPClassUID", "PhotometricInterpretation", "RescaleSlope", "RescaleIntercept", "ModalityLUTSequence")


def parts(kind: Kind, exam: DicomExam) -> list[list[DicomView]]:
    """The views of each object."""
    if kind == "seg":
        return [[view] for view in exam.analysed]
    if kind != "gsps":
        return [exam.views]
    groups: dict[str, list[DicomView]] = {}
    for view in exam.analysed:
        groups.setdefault(repr([text(view.header, keyword) for keyword in _STATE_WIDE]), []).append(view)
    return list(groups.values())
