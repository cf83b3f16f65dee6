"""What all result objects have in common."""

from typing import Any

from pydicom import Dataset, uid
from pydicom.sr.coding import Code

from dicomnode import MANUFACTURER, __version__
from dicomnode.reading.clean_header import unpack
from dicomnode.reading.dicom_view import DicomExam
from dicomnode.reading.identity import identity_as_sent
from dicomnode.reading.triage import FOR_PRESENTATION
from dicomnode.results.elements import dataset, reference

ALGORITHM = "dicomnode mammography CAD"
BREAST = Code("76752008", "SCT", "Breast")
SIDES = {"L": Code("7771000", "SCT", "Left"), "R": Code("24028007", "SCT", "Right")}


def algorithm_version(model_version: str) -> str:
    return f"{__version__} {model_version}"


def series_uid(sop_uid: str) -> uid.UID:
    """Each result is a series of its own."""
    return uid.generate_uid(entropy_srcs=[sop_uid, "series"])


def content_description(exam: DicomExam) -> str:
    return f"Searched only for {' and '.join(search.subject for search in exam.searches)}"[:64]


def identifiers(sop_uid: str, series_number: int) -> dict[str, Any]:
    return {
        "sop_instance_uid": sop_uid,
        "series_instance_uid": series_uid(sop_uid),
        "series_number": series_number,
        "instance_number": 1,
        "manufacturer": MANUFACTURER,
    }


def equipment(exam: DicomExam) -> dict[str, Any]:
    return {
        "manufacturer_model_name": MANUFACTURER,
        "software_versions": [__version__, exam.model_version],
        "device_serial_number": "none",
    }


def sources(exam: DicomExam) -> list[Dataset]:
    """Headers for highdicom, which refuses some legal character sets and names, and takes some classes for volumes.

    `finish` puts the true ones back.
    """
    headers = []
    for view in exam.views:
        header = Dataset({element.tag: element for element in view.header})
        header.file_meta = view.header.file_meta
        for keyword in ("SpecificCharacterSet", "PatientName", "ReferringPhysicianName"):
            header.pop(keyword, None)
        header.PatientName = header.ReferringPhysicianName = None
        header.add_new("SOPClassUID", "UI", FOR_PRESENTATION)
        headers.append(header)
    return headers


def finish(result: Dataset, exam: DicomExam, description: str) -> Dataset:
    """Name the patient and the study exactly as the images do, so that the PACS files the result with them."""
    header = unpack(exam.views[0].packed_header)
    header.update(identity_as_sent(header))
    result.pop("SpecificCharacterSet", None)
    for keyword in (
        *("SpecificCharacterSet", "PatientName", "PatientID", "IssuerOfPatientID", "PatientBirthDate", "PatientSex"),
        *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "StudyDescription", "ReferringPhysicianName"),
    ):
        if keyword in header:
            result[keyword] = header[keyword]
    result.SeriesDescription = f"{description} (research use only)"
    if result.SOPClassUID == uid.SegmentationStorage:  # the one result that is built from `sources`
        for element in result.iterall():
            if element.keyword == "ReferencedSOPClassUID":
                element.value = header.SOPClassUID
    return result


def study_references(study_uid: str, instances: list[tuple[str, str, str]]) -> list[Dataset]:
    """The hierarchical reference macro, from (series UID, SOP class, SOP UID)."""
    by_series: dict[str, list[Dataset]] = {}
    for series, sop_class, sop_uid in instances:
        by_series.setdefault(series, []).append(reference(sop_class, sop_uid))
    series_items = [dataset(SeriesInstanceUID=key, ReferencedSOPSequence=each) for key, each in by_series.items()]
    return [dataset(StudyInstanceUID=study_uid, ReferencedSeriesSequence=series_items)]
