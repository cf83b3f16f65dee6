"""Any kind of result, by name."""

from collections.abc import Sequence
from dataclasses import replace

from pydicom import Dataset

from dicomnode.kinds import Kind
from dicomnode.reading.dicom_view import DicomExam
from dicomnode.results.cad_report import cad_report
from dicomnode.results.capture import capture
from dicomnode.results.measurement_report import measurement_report
from dicomnode.results.parts import parts
from dicomnode.results.presentation_state import presentation_state
from dicomnode.results.report_items import succeeding
from dicomnode.results.segmentation import segmentation


def build(kind: Kind, exam: DicomExam, sop_uid: str, part: int = 0, predecessors: Sequence[str] = ()) -> Dataset:
    """`part` is an index into `parts`, and the predecessors are the UIDs of earlier reports of this kind."""
    match kind:
        case "seg":
            return segmentation(replace(exam, views=parts(kind, exam)[part]), sop_uid)
        case "cad_sr" | "cad_sr_optional":
            return succeeding(cad_report(exam, sop_uid, optional_marks=kind == "cad_sr_optional"), predecessors)
        case "measurement_sr":
            return succeeding(measurement_report(exam, sop_uid), predecessors)
        case "gsps":
            return presentation_state(exam, sop_uid, part)
        case "capture":
            return capture(exam, sop_uid)
