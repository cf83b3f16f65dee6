"""From a study's rows in the ledger to its exam."""

from functools import lru_cache
from pathlib import Path

from dicomnode.exam.assembly import Elsewhere, assemble
from dicomnode.exam.choosing import Choice, choose
from dicomnode.exam.patients import Patient
from dicomnode.findings import Outcome, Outcomes
from dicomnode.ledger.schema import Image, Study
from dicomnode.reading.dicom_view import DicomExam, DicomView

# A study's exam is put together when it closes, and again for each result. Nothing changes an outcome.
_parsed = lru_cache(64)(Outcome.model_validate_json)


def exam_of(study: Study, files: Path, model_version: str = "none") -> DicomExam:
    views = [view_of(image, files) for image in study.views]
    return assemble(views, study.operating_point, Elsewhere(study.views_of_others, study.views_purged), model_version)


def choice_of(study: Study) -> Choice[DicomView]:
    """Quicker than the exam, since it reads no outcomes."""
    return choose(_view(image, None, {}) for image in study.views)


def counted_images(study: Study) -> list[Image]:
    counted = {view.image_id for view in choice_of(study).counted}
    return [image for image in study.views if image.id in counted]


def view_of(image: Image, files: Path) -> DicomView:
    latest = {stored.analysis: stored.data for stored in image.outcomes} if image.state == "analysed" else {}
    outcomes = {analysis: _parsed(data) for analysis, data in latest.items()}
    return _view(image, files / image.file if image.file else None, outcomes)


def bare_view_of(image: Image, files: Path) -> DicomView:
    """Without its outcomes."""
    return _view(image, files / str(image.file), {})


def patient_of(study: Study) -> Patient:
    return Patient(study.patient_id, study.issuer, study.patient_name)


def _view(image: Image, path: Path | None, outcomes: Outcomes) -> DicomView:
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
        outcomes=outcomes,
        packed_header=image.header,
        path=path,
    )
