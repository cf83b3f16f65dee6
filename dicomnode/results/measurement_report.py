"""The TID 1500 Measurement Report, in the form that OHIF shows whole. docs/viewers.md gives OHIF's rules."""

import numpy as np
from pydicom import Dataset, uid
from pydicom.sr.coding import Code
from scipy.spatial.distance import cdist

from dicomnode import MANUFACTURER
from dicomnode.exam import statements
from dicomnode.exam.scores import scores
from dicomnode.findings import Outline
from dicomnode.reading.dicom_view import DicomExam, DicomMark
from dicomnode.results import instance
from dicomnode.results import report_items as sr
from dicomnode.results.elements import tracking_uid
from dicomnode.results.report_items import CONTAINS, CONTEXT, INFERRED, MODIFIER, SELECTED, dcm

_DEVICE_UID = uid.generate_uid(entropy_srcs=[MANUFACTURER])
_IMAGING_PROCEDURE = Code("363679005", "SCT", "Imaging procedure")  # PixelMed rejects the code for mammography
_SOURCE = Code("260753009", "SCT", "Source")
_COMMENT = dcm("121106", "Comment")
# Both are titles of TID 1500. OHIF shows only the marks of the first, and so nothing without any; the second it prints.
_TITLE_WITH_MARKS = dcm("126000", "Imaging Measurement Report")
_TITLE_WITHOUT_MARKS = dcm("126001", "Oncology Measurement Report")
# OHIF loads only groups that name one of its tools, and of those only the arrow writes the comment on the image.
_OHIF_TOOL = "Cornerstone3DTools@^0.1.0:ArrowAnnotate"


def measurement_report(exam: DicomExam, sop_uid: str) -> Dataset:
    marks = sorted(exam.marks(), key=lambda mark: -mark.finding.certainty)  # OHIF previews the first one's view
    images = (sr.image(CONTAINS, view, name=_SOURCE) for view in exam.views)  # OHIF cannot print an unnamed item
    library = sr.container(CONTAINS, dcm("126200", "Image Library Group"), *images)
    root = sr.container(
        "",
        _TITLE_WITH_MARKS if marks else _TITLE_WITHOUT_MARKS,
        sr.language(),
        sr.code(CONTEXT, dcm("121005", "Observer Type"), dcm("121007", "Device")),
        sr.item(CONTEXT, "UIDREF", dcm("121012", "Device Observer UID"), UID=_DEVICE_UID),
        sr.text(CONTEXT, dcm("121013", "Device Observer Name"), MANUFACTURER),
        sr.code(MODIFIER, dcm("121058", "Procedure reported"), _IMAGING_PROCEDURE),
        sr.container(CONTAINS, dcm("111028", "Image Library"), library),
        sr.container(
            CONTAINS,
            dcm("126010", "Imaging Measurements"),
            *sr.algorithm(MODIFIER, exam.model_version),
            *map(_group, marks),
        ),
        sr.container(
            CONTAINS,
            Code("C0034375", "UMLS", "Qualitative Evaluations"),
            sr.code(CONTAINS, sr.SUMMARY, Code(*statements.summary_code(exam, bool(marks)))),
            *sr.composition(CONTAINS, exam),
            *(
                sr.text(CONTAINS, _COMMENT, each)
                for each in statements.statements(exam) + statements.measurements(exam)
            ),
        ),
    )
    report = sr.document(exam, uid.ComprehensiveSRStorage, sop_uid, 9003, sr.with_template(root, "1500"))
    # Beside marks, the series description is the only text of the report that OHIF shows.
    return instance.finish(report, exam, f"{'PARTIAL ' * (not exam.is_whole)}CAD measurements, {scores(exam).words}")


def _group(mark: DicomMark) -> Dataset:
    view = mark.view
    side = instance.SIDES.get(view.header.ImageLaterality)
    laterality = [sr.code(MODIFIER, sr.LATERALITY, side)] if side else []

    def on_image(relationship: str, name: Code, points_mm: Outline) -> Dataset:
        source = sr.image(SELECTED, view, name=_SOURCE)
        return sr.coordinates(relationship, name, view.geometry.to_stored(points_mm), source)

    long_axis, *other_measures = (
        sr.number(CONTAINS, Code(*each.concept), each.value, Code(*each.unit))
        for each in mark.analysis.measures(mark.finding)
    )
    # OHIF takes the arrow from the first measurement.
    long_axis.ContentSequence = [on_image(INFERRED, dcm("121112", "Source of Measurement"), _long_axis(mark))]
    group = sr.container(
        CONTAINS,
        dcm("125007", "Measurement Group"),
        # Of groups that share a UID, OHIF keeps only the first, so the identifier alone ties a lesion's marks.
        *sr.tracking(f"{_OHIF_TOOL}:{mark.tracking_id}", tracking_uid([mark])),
        sr.code(CONTAINS, dcm("121071", "Finding"), Code(*mark.marking.in_reports)),
        on_image(CONTAINS, dcm("111030", "Image Region"), mark.finding.outline),
        sr.code(MODIFIER, Code("363698007", "SCT", "Finding Site"), instance.BREAST, *laterality),
        long_axis,
        *other_measures,
        sr.certainty(CONTAINS, mark),
        sr.text(CONTAINS, _COMMENT, f"{mark.marking.label} {mark.caption}"),
    )
    return sr.with_template(group, "1410")


def _long_axis(mark: DicomMark) -> Outline:
    outline = mark.finding.outline
    distances = cdist(outline, outline)
    return [outline[end] for end in np.unravel_index(distances.argmax(), distances.shape)]
