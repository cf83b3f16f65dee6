"""The Mammography CAD SR (TID 4000), from which workstations draw marks."""

from collections.abc import Iterator
from typing import NamedTuple

from pydicom import Dataset, uid
from pydicom.sr.coding import Code

from dicomnode.analyses import catalogue
from dicomnode.analyses.analysis import NO_UNIT, OWN_SCHEME, Analysis
from dicomnode.analyses.anatomy.analysis import AnatomyAnalysis
from dicomnode.exam import statements
from dicomnode.exam.scores import scores
from dicomnode.findings import Concept, Measure
from dicomnode.reading.dicom_view import DicomExam, DicomMark, DicomView
from dicomnode.reading.views import VIEW_CODES
from dicomnode.results import instance
from dicomnode.results import report_items as sr
from dicomnode.results.elements import dataset, tracking_uid
from dicomnode.results.report_items import ACQUISITION, CONTAINS, INFERRED, MODIFIER, PROPERTIES, SELECTED, dcm

_BREASTS = {"L": Code("80248007", "SCT", "Left breast"), "R": Code("73056007", "SCT", "Right breast")}
_BOTH_BREASTS = Code("63762007", "SCT", "Both breasts")
_SCORE = Concept("SCORE", OWN_SCHEME, "Score")
_FINDING = dcm("111059", "Single Image Finding")
_REQUIRED = dcm("111150", "Presentation Required: Rendering device is expected to present")
_OPTIONAL = dcm("111151", "Presentation Optional: Rendering device may present")
_LIBRARY_POSITION = (1, 2)


class _Words(NamedTuple):
    summary: Code
    successful: Code
    failed: Code
    performed: Code


_DETECTIONS = _Words(
    dcm("111064", "Summary of Detections"),
    dcm("111063", "Successful Detections"),
    dcm("111025", "Failed Detections"),
    dcm("111022", "Detection Performed"),
)
_ANALYSES = _Words(
    dcm("111065", "Summary of Analyses"),
    dcm("111062", "Successful Analyses"),
    dcm("111024", "Failed Analyses"),
    dcm("111004", "Analysis Performed"),
)


def cad_report(exam: DicomExam, sop_uid: str, optional_marks: bool = False) -> Dataset:
    marks = exam.candidates if optional_marks else exam.marks()
    impressions = [_impression(_mark(exam, mark)) for mark in marks]
    if marks:  # breast geometry counts as a finding, and an exam with no marks must read "without findings"
        impressions += [_impression(_geometry(exam, view)) for view in exam.analysed]
    words = " ".join(statements.statements(exam) + statements.measurements(exam))
    description = sr.text(PROPERTIES, dcm("111033", "Impression Description"), words)
    root = sr.container(
        "",
        dcm("111036", "Mammography CAD Report"),
        sr.language(),
        sr.container(
            CONTAINS,
            dcm("111028", "Image Library"),
            *(sr.image(CONTAINS, view, *_acquisition_context(view)) for view in exam.views),
        ),
        sr.code(
            CONTAINS,
            sr.SUMMARY,
            Code(*statements.summary_code(exam, bool(marks))),
            description,
            *sr.algorithm(PROPERTIES, exam.model_version),
            *_scores(exam),
            *impressions,
            *sr.composition(PROPERTIES, exam),  # docs/conformance.md says why it is no finding
        ),
        _detections(exam, optional_marks),
        _analyses(exam),
    )
    report = sr.document(exam, uid.MammographyCADSRStorage, sop_uid, 9002, sr.with_template(root, "4000"))
    return instance.finish(report, exam, f"CAD report, {scores(exam).words}")


def _acquisition_context(view: DicomView) -> Iterator[Dataset]:
    header = view.header
    if header.ImageLaterality:
        yield sr.code(ACQUISITION, dcm("111027", "Image Laterality"), _BREASTS[header.ImageLaterality])
    if header.ViewPosition:
        yield sr.code(ACQUISITION, dcm("111031", "Image View"), Code(*VIEW_CODES[header.ViewPosition]))
    if header.PatientOrientation:
        yield sr.text(ACQUISITION, dcm("111044", "Patient Orientation Row"), header.PatientOrientation[0])
        yield sr.text(ACQUISITION, dcm("111043", "Patient Orientation Column"), header.PatientOrientation[1])
    for value, moment, kind in (
        ("111060", "Study", "Date"),
        ("111061", "Study", "Time"),
        ("111018", "Content", "Date"),
        ("111019", "Content", "Time"),
    ):
        if stated := header.get(moment + kind):
            yield sr.item(ACQUISITION, kind.upper(), dcm(value, f"{moment} {kind}"), **{kind: stated})
    if view.is_analysed:
        down, across = view.geometry.stored_spacing
        yield sr.number(ACQUISITION, dcm("111026", "Horizontal Pixel Spacing"), across, sr.MILLIMETRE)
        yield sr.number(ACQUISITION, dcm("111066", "Vertical Pixel Spacing"), down, sr.MILLIMETRE)


def _in_library(relationship: str, exam: DicomExam, view: DicomView) -> Dataset:
    position = [*_LIBRARY_POSITION, exam.views.index(view) + 1]
    return dataset(RelationshipType=relationship, ReferencedContentItemIdentifier=position)


def _intent(intent: Code, *children: Dataset) -> Dataset:
    return sr.code(MODIFIER, dcm("111056", "Rendering Intent"), intent, *children)


def _impression(finding: Dataset) -> Dataset:
    # A viewer stops at the first container that is not required, so only the finding itself may be optional.
    return sr.container(INFERRED, dcm("111034", "Individual Impression/Recommendation"), _intent(_REQUIRED), finding)


def _mark(exam: DicomExam, mark: DicomMark) -> Dataset:
    view, candidate = mark.view, mark.finding
    intent = _intent(_REQUIRED)
    if point := exam.weakness_of(mark):
        # CAD operating point 0 shows the required marks, and each further point adds weaker ones.
        unit = Code("{1:n}", "UCUM", "range: 1:n")  # PixelMed wants the n as it stands
        intent = _intent(_OPTIONAL, sr.number(PROPERTIES, dcm("111071", "CAD Operating Point"), point, unit))
    return sr.code(
        CONTAINS,
        _FINDING,
        Code(*mark.marking.in_reports),
        intent,
        *sr.tracking(mark.tracking_id, tracking_uid(mark.lesion)),
        *_algorithm(view, mark.analysis),
        sr.certainty(PROPERTIES, mark),
        _shape(exam, view, dcm("111010", "Center"), [candidate.centre]),
        _shape(exam, view, dcm("111041", "Outline"), candidate.outline),
        *map(_measure, mark.analysis.measures(candidate)[2:]),  # its size follows from the outline
    )


def _measure(measure: Measure, *modifiers: Dataset) -> Dataset:
    """The template takes a number of our own as a calculated value, which must say how it was derived."""
    if measure.concept.scheme == OWN_SCHEME:
        method = dcm("112187", "Unspecified method of calculation")
        modifiers += (sr.code(MODIFIER, dcm("121401", "Derivation"), method),)
    return sr.number(PROPERTIES, Code(*measure.concept), measure.value, Code(*measure.unit), *modifiers)


def _scores(exam: DicomExam) -> Iterator[Dataset]:
    found = scores(exam)
    name = Concept("SCORE-AT-LEAST", OWN_SCHEME, "Score of a partial exam") if found.is_partial else _SCORE
    for breast, score in ((_BOTH_BREASTS, found.exam), *((_BREASTS[side], found.breasts[side]) for side in "RL")):
        if score is not None:
            yield _measure(Measure("", name, round(score, 1), NO_UNIT), sr.code(MODIFIER, sr.LATERALITY, breast))


def _geometry(exam: DicomExam, view: DicomView) -> Dataset:
    outlines = [
        (dcm("111007", "Breast Outline Including Pectoral Muscle Tissue"), view.anatomy.breast),
        (dcm("111045", "Pectoral Muscle Outline"), view.anatomy.muscle),
    ]
    return sr.code(
        CONTAINS,
        _FINDING,
        dcm("111100", "Breast geometry"),
        # Drawn on every view, these outlines would read as marks.
        _intent(dcm("111152", "Not for Presentation: Rendering device expected not to present")),
        *_algorithm(view, AnatomyAnalysis()),
        *(_shape(exam, view, name, outline) for name, outline in outlines if outline),
    )


def _algorithm(view: DicomView, analysis: Analysis) -> tuple[Dataset, Dataset]:
    return sr.algorithm(PROPERTIES, view.outcomes[analysis.name].model_version, analysis.algorithm)


def _shape(exam: DicomExam, view: DicomView, name: Code, points_mm: list[tuple[float, float]]) -> Dataset:
    return sr.coordinates(PROPERTIES, name, view.geometry.to_stored(points_mm), _in_library(SELECTED, exam, view))


def _detections(exam: DicomExam, optional_marks: bool) -> Dataset:
    maximum = []
    if optional_marks and (count := len(exam.weaker_points)):
        unit = Code("[arb'U]", "UCUM", "arbitrary unit")
        maximum = [sr.number(PROPERTIES, dcm("111072", "Maximum CAD Operating Point"), count, unit)]
    searches = {each: each.marking.in_reports for each in exam.searches if each.marking}
    return _performed(exam, _DETECTIONS, searches, *maximum)


def _analyses(exam: DicomExam) -> Dataset:
    ran = {name for view in exam.views for name in view.outcomes}
    analyses = {each: each.in_reports for each in catalogue.ANALYSES if each.in_reports and each.name in ran}
    return _performed(exam, _ANALYSES, analyses)


def _performed(exam: DicomExam, words: _Words, analyses: dict[Analysis, Concept], *of_successes: Dataset) -> Dataset:
    def performed(analysis: Analysis, views: list[DicomView], *extra: Dataset) -> Dataset:
        images = (_in_library(PROPERTIES, exam, view) for view in views)
        properties = (*sr.algorithm(PROPERTIES, exam.model_version, analysis.algorithm), *images, *extra)
        return sr.code(CONTAINS, words.performed, Code(*analyses[analysis]), *properties)

    successful, failed = [], []
    for analysis in analyses:
        if searched := [view for view in exam.views if view.was_searched_by(analysis.name)]:
            successful.append(performed(analysis, searched, *of_successes))
        if others := [view for view in exam.views if view not in searched]:
            failed.append(performed(analysis, others))
    children, outcome = [], dcm("111224", "Failed") if failed else dcm("111225", "Not Attempted")
    if successful:
        children.append(sr.container(INFERRED, words.successful, *successful))
        outcome = dcm("111223", "Partially Succeeded") if failed else dcm("111222", "Succeeded")
    if failed:
        children.append(sr.container(INFERRED, words.failed, *failed))
    return sr.code(CONTAINS, words.summary, outcome, *children)
