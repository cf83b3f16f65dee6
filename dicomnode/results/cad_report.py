"""The Mammography CAD SR (TID 4000), from which workstations draw marks."""

from collections.abc import Iterator

from pydicom import Dataset, uid
from pydicom.sr.coding import Code

from dicomnode.analyses.analysis import Analysis
from dicomnode.analyses.anatomy.analysis import AnatomyAnalysis
from dicomnode.exam import statements
from dicomnode.reading.dicom_view import DicomExam, DicomMark, DicomView
from dicomnode.reading.views import VIEW_CODES
from dicomnode.results import instance
from dicomnode.results import report_items as sr
from dicomnode.results.report_items import ACQUISITION, CONTAINS, INFERRED, MODIFIER, PROPERTIES, SELECTED, dcm

_BREASTS = {"L": Code("80248007", "SCT", "Left breast"), "R": Code("73056007", "SCT", "Right breast")}
_FINDING = dcm("111059", "Single Image Finding")
_REQUIRED = dcm("111150", "Presentation Required: Rendering device is expected to present")
_OPTIONAL = dcm("111151", "Presentation Optional: Rendering device may present")
_NOT_ATTEMPTED = dcm("111225", "Not Attempted")
_LIBRARY_POSITION = (1, 2)


def cad_report(exam: DicomExam, sop_uid: str, optional_marks: bool = False) -> Dataset:
    marks = exam.candidates if optional_marks else exam.marks()
    impressions = [_impression(exam, _mark(exam, mark)) for mark in marks]
    if marks:  # breast geometry counts as a finding, and an exam with no marks must read "without findings"
        impressions += [_impression(exam, _geometry(exam, view)) for view in exam.analysed]
    description = sr.text(PROPERTIES, dcm("111033", "Impression Description"), " ".join(statements.statements(exam)))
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
            *impressions,
        ),
        _detections(exam, optional_marks),
        sr.code(CONTAINS, dcm("111065", "Summary of Analyses"), _NOT_ATTEMPTED),
    )
    report = sr.document(exam, uid.MammographyCADSRStorage, sop_uid, 9002, sr.with_template(root, "4000"))
    return instance.finish(report, exam, "CAD report")


def _acquisition_context(view: DicomView) -> Iterator[Dataset]:
    header = view.header
    if header.ImageLaterality:
        yield sr.code(ACQUISITION, dcm("111027", "Image Laterality"), _BREASTS[header.ImageLaterality])
    if header.ViewPosition:
        yield sr.code(ACQUISITION, dcm("111031", "Image View"), VIEW_CODES[header.ViewPosition])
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
    return instance.dataset(RelationshipType=relationship, ReferencedContentItemIdentifier=position)


def _intent(intent: Code, *children: Dataset) -> Dataset:
    return sr.code(MODIFIER, dcm("111056", "Rendering Intent"), intent, *children)


def _impression(exam: DicomExam, finding: Dataset) -> Dataset:
    # A viewer stops at the first container that is not required, so only the finding itself may be optional.
    return sr.container(INFERRED, dcm("111034", "Individual Impression/Recommendation"), _intent(_REQUIRED), finding)


def _mark(exam: DicomExam, mark: DicomMark) -> Dataset:
    view, candidate = mark.view, mark.finding
    intent = _intent(_REQUIRED)
    if not mark.is_shown_at(exam.operating_point):
        # CAD operating point 0 shows the required marks, and each further point adds weaker ones.
        unit = Code("{1:n}", "UCUM", "range: 1:n")  # PixelMed wants the n as it stands
        point = exam.weaker_points.index(mark.strictest_point) + 1
        intent = _intent(_OPTIONAL, sr.number(PROPERTIES, dcm("111071", "CAD Operating Point"), point, unit))
    return sr.code(
        CONTAINS,
        _FINDING,
        Code(*mark.marking.in_reports),
        intent,
        *sr.tracking(mark.tracking_id, instance.tracking_uid(mark.lesion)),
        *_algorithm(view, mark.analysis),
        sr.certainty(PROPERTIES, mark),
        _shape(exam, view, dcm("111010", "Center"), [candidate.centre]),
        _shape(exam, view, dcm("111041", "Outline"), candidate.outline),
    )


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
    def performed(search: Analysis, views: list[DicomView], *extra: Dataset) -> Dataset:
        assert search.marking
        images = (_in_library(PROPERTIES, exam, view) for view in views)
        properties = (*sr.algorithm(PROPERTIES, exam.model_version, search.algorithm), *images, *extra)
        return sr.code(CONTAINS, dcm("111022", "Detection Performed"), Code(*search.marking.in_reports), *properties)

    maximum = []
    if optional_marks and (count := len(exam.weaker_points)):
        unit = Code("[arb'U]", "UCUM", "arbitrary unit")
        maximum = [sr.number(PROPERTIES, dcm("111072", "Maximum CAD Operating Point"), count, unit)]
    successful, failed = [], []
    for search in exam.searches:
        if searched := [view for view in exam.views if view.was_searched_by(search.name)]:
            successful.append(performed(search, searched, *maximum))
        if others := [view for view in exam.views if view not in searched]:
            failed.append(performed(search, others))
    children, outcome = [], dcm("111224", "Failed")
    if successful:
        children.append(sr.container(INFERRED, dcm("111063", "Successful Detections"), *successful))
        outcome = dcm("111223", "Partially Succeeded") if failed else dcm("111222", "Succeeded")
    if failed:
        children.append(sr.container(INFERRED, dcm("111025", "Failed Detections"), *failed))
    return sr.code(CONTAINS, dcm("111064", "Summary of Detections"), outcome, *children)
