"""Content items and the document around them, for both Structured Reports."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid
from pydicom.sr.coding import Code
from pydicom.valuerep import format_number_as_ds

from dicomnode.analyses import analysis
from dicomnode.analyses.density import COMPOSITIONS
from dicomnode.reading.dicom_view import DicomExam, DicomMark, DicomView
from dicomnode.results import instance
from dicomnode.results.elements import dataset, reference

CONTAINS, MODIFIER, CONTEXT, PROPERTIES = "CONTAINS", "HAS CONCEPT MOD", "HAS OBS CONTEXT", "HAS PROPERTIES"
ACQUISITION, INFERRED, SELECTED = "HAS ACQ CONTEXT", "INFERRED FROM", "SELECTED FROM"
MILLIMETRE = Code(*analysis.MILLIMETRE)
COMPOSITION = Code("129715009", "SCT", "Breast composition")
LATERALITY = Code("272741003", "SCT", "Laterality")
SUMMARY = Code("111017", "DCM", "CAD Processing and Findings Summary")


def dcm(value: str, meaning: str) -> Code:
    return Code(value, "DCM", meaning)


# highdicom's content items refuse by-reference children, which TID 4000 needs.
def item(relationship: str, kind: str, name: Code | None, children: tuple[Dataset, ...] = (), **value: Any) -> Dataset:
    if name:
        value["ConceptNameCodeSequence"] = name
    if children:
        value["ContentSequence"] = list(children)
    return dataset(RelationshipType=relationship, ValueType=kind, **value)


def container(relationship: str, name: Code, *children: Dataset) -> Dataset:
    return item(relationship, "CONTAINER", name, children, ContinuityOfContent="SEPARATE")


def code(relationship: str, name: Code, value: Code, *children: Dataset) -> Dataset:
    return item(relationship, "CODE", name, children, ConceptCodeSequence=value)


def text(relationship: str, name: Code, value: str) -> Dataset:
    return item(relationship, "TEXT", name, TextValue=value)


def number(relationship: str, name: Code, value: float, unit: Code, *children: Dataset) -> Dataset:
    measured = dataset(
        NumericValue=format_number_as_ds(float(value)).removesuffix(".0"), MeasurementUnitsCodeSequence=unit
    )
    return item(relationship, "NUM", name, children, MeasuredValueSequence=[measured])


def image(relationship: str, view: DicomView, *children: Dataset, name: Code | None = None) -> Dataset:
    referenced = reference(view.header.SOPClassUID, view.header.SOPInstanceUID)
    return item(relationship, "IMAGE", name, children, ReferencedSOPSequence=[referenced])


def coordinates(relationship: str, name: Code, points: np.ndarray, source: Dataset) -> Dataset:
    """A point, a line, or a closed outline."""
    kind = "POINT" if len(points) == 1 else "POLYLINE"
    points = np.vstack([points, points[:1]]) if len(points) > 2 else points
    return item(relationship, "SCOORD", name, (source,), GraphicType=kind, GraphicData=points.ravel().tolist())


def language() -> Dataset:
    return code(MODIFIER, dcm("121049", "Language of Content Item and Descendants"), Code("en", "RFC5646", "English"))


def algorithm(relationship: str, model_version: str, name: str = instance.ALGORITHM) -> tuple[Dataset, Dataset]:
    return (
        text(relationship, dcm("111001", "Algorithm Name"), name),
        text(relationship, dcm("111003", "Algorithm Version"), instance.algorithm_version(model_version)),
    )


def tracking(identifier: str, unique: uid.UID) -> tuple[Dataset, Dataset]:
    return (
        text(CONTEXT, dcm("112039", "Tracking Identifier"), identifier),
        item(CONTEXT, "UIDREF", dcm("112040", "Tracking Unique Identifier"), UID=unique),
    )


def certainty(relationship: str, mark: DicomMark) -> Dataset:
    percent = round(100 * mark.finding.certainty, 1)
    return number(relationship, dcm("111012", "Certainty of Finding"), percent, Code("%", "UCUM", "Percent"))


def composition(relationship: str, exam: DicomExam) -> list[Dataset]:
    return [code(relationship, COMPOSITION, Code(*COMPOSITIONS[exam.density]))] if exam.density else []


def with_template(root: Dataset, identifier: str) -> Dataset:
    root.ContentTemplateSequence = [dataset(MappingResource="DCMR", TemplateIdentifier=identifier)]
    return root


def document(exam: DicomExam, sop_class: uid.UID, sop_uid: str, series_number: int, root: Dataset) -> Dataset:
    headers, now = [view.header for view in exam.views], datetime.now()
    study_uid = headers[0].StudyInstanceUID
    report = hd.SOPClass(
        study_instance_uid=study_uid,
        sop_class_uid=sop_class,
        modality="SR",
        transfer_syntax_uid=uid.ExplicitVRLittleEndian,
        content_date=now.date(),
        content_time=now.time(),
        **instance.identifiers(sop_uid, series_number),
        **instance.equipment(exam),
    )
    del root.RelationshipType
    report.update(root)
    report.CompletionFlag, report.VerificationFlag = "COMPLETE", "UNVERIFIED"
    report.ReferencedPerformedProcedureStepSequence = []
    report.PerformedProcedureCodeSequence = []
    report.CurrentRequestedProcedureEvidenceSequence = instance.study_references(
        study_uid, [(each.SeriesInstanceUID, each.SOPClassUID, each.SOPInstanceUID) for each in headers]
    )
    return report


def succeeding(report: Dataset, predecessors: Sequence[str]) -> Dataset:
    if predecessors:
        report.PredecessorDocumentsSequence = instance.study_references(
            report.StudyInstanceUID, [(instance.series_uid(each), report.SOPClassUID, each) for each in predecessors]
        )
    return report
