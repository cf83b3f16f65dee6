"""The TID 1500 Measurement Report, with each outline in the report itself, where OHIF looks for it."""

from pydicom import Dataset, uid
from pydicom.sr.coding import Code

from dicomnode import MANUFACTURER
from dicomnode.exam import statements
from dicomnode.reading.dicom_view import DicomExam, DicomMark
from dicomnode.results import instance
from dicomnode.results import report_items as sr
from dicomnode.results.report_items import CONTAINS, CONTEXT, MODIFIER, SELECTED, dcm

_DEVICE_UID = uid.generate_uid(entropy_srcs=[MANUFACTURER])
_IMAGING_PROCEDURE = Code("363679005", "SCT", "Imaging procedure")  # PixelMed rejects the code for mammography


def measurement_report(exam: DicomExam, sop_uid: str) -> Dataset:
    marks = exam.marks()
    library = sr.container(
        CONTAINS, dcm("126200", "Image Library Group"), *(sr.image(CONTAINS, view) for view in exam.views)
    )
    root = sr.container(
        "",
        dcm("126000", "Imaging Measurement Report"),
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
            *(sr.text(CONTAINS, dcm("121106", "Comment"), statement) for statement in statements.statements(exam)),
        ),
    )
    report = sr.document(exam, uid.ComprehensiveSRStorage, sop_uid, 9003, sr.with_template(root, "1500"))
    return instance.finish(report, exam, "CAD measurements")


def _group(mark: DicomMark) -> Dataset:
    view, candidate = mark.view, mark.finding
    side = instance.SIDES.get(view.header.ImageLaterality)
    laterality = [sr.code(MODIFIER, Code("272741003", "SCT", "Laterality"), side)] if side else []
    source = sr.image(SELECTED, view, name=Code("260753009", "SCT", "Source"))
    group = sr.container(
        CONTAINS,
        dcm("125007", "Measurement Group"),
        *sr.tracking(mark),
        sr.code(CONTAINS, dcm("121071", "Finding"), Code(*mark.marking.in_reports)),
        sr.coordinates(CONTAINS, dcm("111030", "Image Region"), view.geometry.to_stored(candidate.outline), source),
        sr.code(MODIFIER, Code("363698007", "SCT", "Finding Site"), instance.BREAST, *laterality),
        *(
            sr.number(CONTAINS, Code(*each.concept), each.value, Code(*each.unit))
            for each in mark.analysis.measures(candidate)
        ),
        sr.certainty(CONTAINS, mark),
    )
    return sr.with_template(group, "1410")
