"""Writing and removing the records of exams, which outlive their studies."""

from dataclasses import astuple
from datetime import date

from sqlalchemy import select
from sqlalchemy.orm import Session

from dicomnode.ledger import drift
from dicomnode.ledger.database import Ledger, discard
from dicomnode.ledger.digests import content_digest
from dicomnode.ledger.schema import ExamOrigin, ExamRecord, Feedback, Image, Study
from dicomnode.reading.dicom_view import DicomExam, DicomView
from dicomnode.results.exam_table import exam_row
from dicomnode.results.summary import summary
from dicomnode.service.chores import carrying_on
from dicomnode.service.exams import exam_of

_NOT_KEPT = ("sop_uid", "breast", "muscle")
_RECORDS_AT_ONCE = 200  # keeps each transaction short


def write(session: Session, ledger: Ledger, study: Study, exam: DicomExam) -> None:
    """Whenever a study closes. What readers said of its images stays, also from before a purge."""
    if not exam.views:
        if study.exam_record:
            remove(session, study.exam_record)
            study.exam_record = None
        return
    if record := study.exam_record:
        drift.tally(session, record, -1)
    else:
        record = ExamRecord(received_at=study.opened_at, day="")
    findings = summary(exam)
    row = exam_row(findings)
    record.accession_key, record.patient_key = ledger.identifier_key(row["accession"]), _patient_key(ledger, study)
    record.origin = _origin(study)
    record.findings = [
        {"uid_key": ledger.keyed_digest(image["sop_uid"])} | {key: image[key] for key in image if key not in _NOT_KEPT}
        for image in findings["images"]
    ]
    for name in row.keys() - {"accession", "patient_id"}:
        setattr(record, name, row[name])
    study.exam_record = record
    for earlier in _purged_records(session, ledger, study):
        # A late image alone does not take the place of the whole exam. Of a trial, only the record knows the views.
        is_part = record.views < earlier.views if study.is_trial else study.views_purged
        if not is_part and record.origin in ("routine", earlier.origin):
            _take_over(session, record, earlier)
    arrival = f"{date.fromtimestamp(record.received_at):%Y%m%d}"
    record.day = min(record.study_date or arrival, arrival)
    _drop_outdated_feedback(session, ledger, record, study, exam)
    drift.tally(session, record, 1)


def write_those_lacking(ledger: Ledger) -> None:
    """For the studies that an earlier release closed."""
    has_view = select(Image.id).where(Image.study_id == Study.id, Image.is_view, Image.state != "replaced")
    lacking = select(Study.id).where(Study.state == "closed", ~Study.exam_record.has())
    with ledger.read() as session:
        study_ids = session.scalars(lacking.where(has_view.where(Image.rejection.is_(None)).exists())).all()
    for study_id in study_ids:
        with carrying_on(f"recording study {study_id}"), ledger.write() as session:
            if (study := session.get(Study, study_id)) and study.state == "closed" and not study.exam_record:
                write(session, ledger, study, exam_of(study, ledger.files))


def remove(session: Session, record: ExamRecord) -> None:
    drift.tally(session, record, -1)
    discard(session, *(review.kept_file for review in record.reviews))
    session.delete(record)


def remove_all_of(session: Session, ledger: Ledger, study: Study) -> None:
    """Deleting an upload or a pull leaves the record of the routine exam that it was a copy of."""
    earlier = [each for each in _purged_records(session, ledger, study) if each.origin == _origin(study)]
    for record in filter(None, [study.exam_record, *earlier]):
        remove(session, record)


def remove_older(ledger: Ledger, cutoff: float) -> bool:
    """Whether there were any. A record stays for at least as long as its study."""
    old = select(ExamRecord).where(ExamRecord.received_at < cutoff, ~ExamRecord.study.has()).limit(_RECORDS_AT_ONCE)
    has_removed = False
    while True:
        with ledger.write() as session:
            if not (batch := session.scalars(old).all()):
                return has_removed
            for record in batch:
                remove(session, record)
        has_removed = True


def image_keys(study: Study, exam: DicomExam) -> dict[DicomView, str]:
    """A key changes if a correction moves the image's tissue, so that a verdict would lie in the wrong place."""
    digests = {image.id: image.pixel_digest for image in study.views}
    return {view: content_digest(view.uid, digests[view.image_id], astuple(view.geometry)) for view in exam.analysed}


def _origin(study: Study) -> ExamOrigin:
    return "pull" if study.is_background else "upload" if study.is_trial else "routine"


def _patient_key(ledger: Ledger, study: Study) -> str:
    return ledger.identifier_key(study.patient_id) or ledger.keyed_digest("no patient ID", study.study_uid)


def _purged_records(session: Session, ledger: Ledger, study: Study) -> list[ExamRecord]:
    alike = select(ExamRecord).filter_by(study_uid=study.study_uid, patient_key=_patient_key(ledger, study))
    return [each for each in session.scalars(alike) if each.study_id is None and each is not study.exam_record]


def _take_over(session: Session, record: ExamRecord, earlier: ExamRecord) -> None:
    record.split, record.received_at = earlier.split or record.split, min(record.received_at, earlier.received_at)
    with session.no_autoflush:  # or they are deleted as orphans on their way
        verdicts, reviews = list(earlier.verdicts), list(earlier.reviews)
        earlier.verdicts, earlier.reviews = [], []
        record.verdicts += verdicts
        record.reviews += reviews
    remove(session, earlier)


def _drop_outdated_feedback(
    session: Session, ledger: Ledger, record: ExamRecord, study: Study, exam: DicomExam
) -> None:
    keys = set(image_keys(study, exam).values())
    unanalysed = {ledger.keyed_digest(view.uid) for view in exam.not_analysed}

    def holds(feedback: Feedback) -> bool:
        return feedback.image_key in keys or feedback.uid_key in unanalysed

    discard(session, *(review.kept_file for review in record.reviews if not holds(review)))
    record.verdicts, record.reviews = list(filter(holds, record.verdicts)), list(filter(holds, record.reviews))
    record.reviewed = bool(keys) and keys <= {review.image_key for review in record.reviews}
