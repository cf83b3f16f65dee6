"""From a study's rows in the ledger to its exam."""

from pathlib import Path

from dicomnode.exam.assembly import Elsewhere
from dicomnode.exam.choosing import Choice, choose
from dicomnode.exam.patients import Patient
from dicomnode.ledger.schema import Image, Study
from dicomnode.reading.dicom_view import DicomExam, DicomView
from dicomnode.reading.stored_exam import StoredExam


def exam_of(study: Study, files: Path) -> DicomExam:
    return stored_exam_of(study, files).assembled()


def stored_exam_of(study: Study, files: Path) -> StoredExam:
    outcomes = {
        view_of(image, files): {each.analysis: each.data for each in image.outcomes if image.state == "analysed"}
        for image in study.views
    }
    return StoredExam(outcomes, study.operating_point, Elsewhere(study.views_of_others, study.views_purged))


def choice_of(study: Study) -> Choice[DicomView]:
    """Quicker than the exam, since it reads no outcomes."""
    return choose(view_of(image) for image in study.views)


def counted_images(study: Study) -> list[Image]:
    counted = {view.image_id for view in choice_of(study).counted}
    return [image for image in study.views if image.id in counted]


def patient_of(study: Study) -> Patient:
    return Patient(study.patient_id, study.issuer, study.patient_name)


def view_of(image: Image, files: Path | None = None) -> DicomView:
    """Without its outcomes."""
    return DicomView(
        image_id=image.id,
        uid=image.sop_uid,
        laterality=image.laterality,
        projection=image.view,
        kind=image.kind,
        exposures=image.exposures,
        state=image.state,
        reason=image.reason or "it is still waiting",
        rejection=image.rejection,
        packed_header=image.header,
        path=files / image.file if files and image.file else None,
    )
