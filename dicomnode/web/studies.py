"""What the console and the API show of studies and do to them."""

import json
import tempfile
import zipfile
from typing import Literal

from fastapi import HTTPException, Response
from sqlalchemy.orm import Session
from starlette.background import BackgroundTask

from dicomnode.errors import UserError
from dicomnode.exam.views import view_name
from dicomnode.ledger import queries
from dicomnode.ledger.database import record
from dicomnode.ledger.schema import Delivery, Event, Image, Study
from dicomnode.ledger.status import holdup_of
from dicomnode.reading.dicom_view import DicomExam
from dicomnode.results.exam_table import exam_row
from dicomnode.results.summary import summary
from dicomnode.service import actions, outbox
from dicomnode.service.exams import choice_of, exam_of
from dicomnode.service.node import Node
from dicomnode.web.rendering import Json, attachment

Action = Literal["retry", "resend", "analyse-again", "delete"]
_KIND_NAMES = {"processing": " For Processing", "synthetic": " synthetic 2D", "tomosynthesis": " tomosynthesis"}
_OF_NO_EXAM = {
    **{"views": 0, "views_analysed": 0, "missing_views": "", "marks": None, "device": None},
    **{"exam_score": None, "score_is_partial": True, "density": None},
}


def find(session: Session, study_id: int) -> Study:
    if not (study := session.get(Study, study_id)):
        raise HTTPException(404, "There is no such study. It may have been purged or deleted.")
    return study


def listing(node: Node, wanted: queries.Search) -> list[Json]:
    with node.ledger.read() as session:
        return [_overview(node, study) for study in queries.search(session, wanted)]


def details(node: Node, study_id: int, actor: str | None) -> tuple[Json, DicomExam]:
    """With no actor, the viewing is in the audit trail already."""
    with node.ledger.write() if actor else node.ledger.read() as session:
        study = find(session, study_id)
        if actor:
            record(session, study, actor, "viewed")
        exam = exam_of(study, node.ledger.files)
        left_out = {view.image_id: reason for view, reason in choice_of(study).stood_in_for.items()}
        findings = summary(exam) if exam.views else None
        shown = _overview(node, study, findings) | {
            "actions": sorted(actions.available(study, node.config)),
            "images": [
                {
                    "id": each.id,
                    "name": _name(each),
                    "sop_uid": each.sop_uid,
                    "state": "rejected" if each.rejection and each.state != "replaced" else each.state,
                    "reason": each.rejection or each.reason or left_out.get(each.id),
                }
                for each in study.images
            ],
            "results": [
                {
                    "kind": result.kind,
                    "view": next((_name(each) for each in study.images if result.image_ids == [each.id]), None),
                    "sop_uid": result.sop_uid,
                    "state": result.state,
                    "is_current": result.is_current,
                    "deliveries": [_delivery(session, each) for each in result.deliveries],
                }
                for result in study.results
            ],
            "timeline": list(map(event_data, queries.timeline(session, study))),
            "findings": findings,
        }
    return shown, exam


def event_data(event: Event) -> Json:
    return {name: getattr(event, name) for name in ("id", "at", "study_id", "study_uid", "actor", "action", "detail")}


def act(node: Node, study_id: int, action: Action, actor: str) -> tuple[str, bool]:
    """What was done, and whether that is anything."""
    with node.ledger.write() as session:
        study = find(session, study_id)
        match action:
            case "retry":
                count = actions.retry(session, study, actor)
                outcome = f"Images and objects queued again: {count}."
            case "resend":
                count = actions.resend(session, node.ledger, node.config, study, actor)
                outcome = f"Objects to be sent again: {count}."
            case "analyse-again":
                count = actions.analyse_again(session, node.ledger, study, actor)
                outcome = f"Images to be analysed again: {count}."
            case "delete":
                actions.delete(session, node.ledger, study, actor)
                count, outcome = 1, "The study was deleted from this node."
    if action == "delete":
        node.ledger.forget_deleted()
    node.wake()
    return outcome, bool(count)


def download(node: Node, study_id: int, actor: str) -> Response:
    """The current results and the findings, zipped."""
    with node.ledger.write() as session:
        study = find(session, study_id)
        if not study.is_built:
            raise HTTPException(409, "The study is still being received or analysed, so its results are not whole yet.")
        record(session, study, actor, "downloaded", "the results")
        results = [result for result in study.results if result.state == "written"]
        damaged = [result for result in results if not outbox.is_sound(session, node.ledger, result)]
        exam = exam_of(study, node.ledger.files)
    if damaged:
        raise UserError("a result's file was damaged, and is being built again: try again in a moment")
    file = tempfile.TemporaryFile(dir=node.ledger.folder)  # noqa: SIM115 (the response closes it)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for result in results:
            archive.write(node.ledger.files / result.file, f"{result.kind}-{result.id}.dcm")
        if exam.views:
            archive.writestr("findings.json", json.dumps(summary(exam), indent=1))
    file.seek(0)
    response = attachment(iter(lambda: file.read(2**20), b""), f"study-{study_id}.zip", "application/zip")
    response.background = BackgroundTask(file.close)
    return response


def _overview(node: Node, study: Study, findings: Json | None = None) -> Json:
    """The record is quicker to read than the exam, and is up to date while the study is closed."""
    if study.state == "closed" and study.exam_record:
        row = vars(study.exam_record)
    elif findings:
        row = exam_row(findings)
    else:
        exam = exam_of(study, node.ledger.files)
        row = exam_row(summary(exam)) if exam.views else _OF_NO_EXAM
    return {
        "id": study.id,
        "study_uid": study.study_uid,
        "patient_name": study.patient_name,
        "patient_id": study.patient_id,
        "accession": study.accession,
        "study_date": study.study_date,
        "sender": study.sender,
        "is_trial": study.is_trial,
        "received_at": study.opened_at,
        "progress": queries.progress(study),
        **{name: row[name] for name in _OF_NO_EXAM},
        "missing_views": row["missing_views"].split(", ") if row["missing_views"] else [],
        "reviewed": row.get("reviewed", False),
    }


def _delivery(session: Session, delivery: Delivery) -> Json:
    error, next_try_at = holdup_of(session, delivery)
    return {
        "peer": delivery.peer,
        "state": delivery.state,
        "at": delivery.ended_at,
        "error": error,
        "next_try_at": next_try_at,
    }


def _name(image: Image) -> str:
    if not image.is_view:
        return "other object"
    return view_name(image.laterality, image.view) + _KIND_NAMES.get(image.kind, "")
