"""What the console and the API show of studies and do to them."""

import json
import tempfile
import zipfile
from typing import Any, Literal

from fastapi import HTTPException, Response
from fastapi.responses import StreamingResponse
from sqlalchemy.orm import Session
from starlette.background import BackgroundTask

from dicomnode.errors import UserError
from dicomnode.exam.scores import scores
from dicomnode.exam.views import view_name
from dicomnode.ledger import queries
from dicomnode.ledger.database import record
from dicomnode.ledger.schema import Event, Image, Study
from dicomnode.reading.dicom_view import DicomExam
from dicomnode.results.summary import summary
from dicomnode.service import actions, outbox
from dicomnode.service.exams import choice_of, exam_of
from dicomnode.service.node import Node

Action = Literal["retry", "resend", "analyse-again", "delete"]
_KIND_NAMES = {"processing": " For Processing", "synthetic": " synthetic 2D", "tomosynthesis": " tomosynthesis"}


def find(session: Session, study_id: int) -> Study:
    if not (study := session.get(Study, study_id)):
        raise HTTPException(404, "There is no such study. It may have been purged or deleted.")
    return study


def listing(node: Node, text: str, before: int | None, trouble_only: bool) -> list[dict[str, Any]]:
    with node.ledger.read() as session:
        return [
            _overview(study, exam_of(study, node.ledger.files))
            for study in queries.search(session, text, before, trouble_only)
        ]


def details(node: Node, study_id: int, actor: str) -> tuple[dict[str, Any], DicomExam]:
    with node.ledger.write() as session:
        study = find(session, study_id)
        record(session, study, actor, "viewed")
        exam = exam_of(study, node.ledger.files)
        left_out = {view.image_id: reason for view, reason in choice_of(study).stood_in_for.items()}
        shown = _overview(study, exam) | {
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
                    "deliveries": [
                        {"peer": each.peer, "state": each.state, "at": each.ended_at, "error": each.error}
                        for each in result.deliveries
                    ],
                }
                for result in study.results
            ],
            "timeline": list(map(event_data, queries.timeline(session, study))),
            "findings": summary(exam) if exam.views else None,
        }
    return shown, exam


def event_data(event: Event) -> dict[str, Any]:
    return {name: getattr(event, name) for name in ("id", "at", "study_id", "study_uid", "actor", "action", "detail")}


def act(node: Node, study_id: int, action: Action, actor: str) -> str:
    with node.ledger.write() as session:
        study = find(session, study_id)
        match action:
            case "retry":
                outcome = f"Images and objects queued again: {actions.retry(session, study, actor)}."
            case "resend":
                outcome = (
                    f"Objects to be sent again: {actions.resend(session, node.ledger, node.config, study, actor)}."
                )
            case "analyse-again":
                outcome = f"Images to be analysed again: {actions.analyse_again(session, node.ledger, study, actor)}."
            case "delete":
                actions.delete(session, node.ledger, study, actor)
                outcome = "The study was deleted from this node."
    if action == "delete":
        node.ledger.forget_deleted()
    node.wake()
    return outcome


def download(node: Node, study_id: int, actor: str) -> Response:
    """The current results and the findings, zipped."""
    with node.ledger.write() as session:
        study = find(session, study_id)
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
    headers = {"Content-Disposition": f'attachment; filename="study-{study_id}.zip"'}
    chunks = iter(lambda: file.read(2**20), b"")
    return StreamingResponse(chunks, 200, headers, "application/zip", BackgroundTask(file.close))


def _overview(study: Study, exam: DicomExam) -> dict[str, Any]:
    found = scores(exam)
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
        "views": len(exam.views),
        "views_analysed": len(exam.analysed),
        "missing_views": exam.missing_views,
        "marks": len(exam.marks()) if exam.analysed else None,
        "exam_score": found.exam,
        "score_is_partial": found.is_partial,
        "density": exam.density,
    }


def _name(image: Image) -> str:
    if not image.is_view:
        return "other object"
    return view_name(image.laterality, image.view) + _KIND_NAMES.get(image.kind, "")
