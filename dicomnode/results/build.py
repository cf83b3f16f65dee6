"""Any kind of result, by name."""

from dataclasses import replace

from pydicom import Dataset

from dicomnode.kinds import Kind
from dicomnode.results.cad_report import cad_report
from dicomnode.results.capture import capture
from dicomnode.results.exam import Exam
from dicomnode.results.measurement_report import measurement_report
from dicomnode.results.presentation_state import presentation_state
from dicomnode.results.segmentation import segmentation


def build(kind: Kind, exam: Exam, sop_uid: str, part: int = 0) -> Dataset:
    """`part` counts up to `exam.parts(kind)`."""
    match kind:
        case "seg":
            return segmentation(replace(exam, views=[exam.analysed[part]]), sop_uid)
        case "cad_sr" | "cad_sr_optional":
            return cad_report(exam, sop_uid, optional_marks=kind == "cad_sr_optional")
        case "measurement_sr":
            return measurement_report(exam, sop_uid)
        case "gsps":
            return presentation_state(exam, sop_uid, part)
        case "capture":
            return capture(exam, sop_uid)
