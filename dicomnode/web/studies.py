"""What the console and the API show of studies and do to them."""

import json
import tempfile
import zipfile
from typing import Any, Literal

from fastapi import HTTPException, Response
from fastapi.responses import StreamingResponse
from sqlalchemy.orm import Session
from starlette.background import BackgroundTask

from dicomnode.findings import Findings
from dicomnode.ledger import actions, queries
from dicomnode.ledger.database import record
from dicomnode.ledger.schema import Event, Image, Study
from dicomnode.reading.views import view_name
from dicomnode.results.exam import Exam
from dicomnode.results.summary import summary
from dicomnode.service.node import Node
from dicomnode.service.planning import exam_of
from dicomnode.twins import views_to_report

Action = Literal["retry", "resend", "analyse-again", "delete"]


def find(session: Session, study_id: int) -> Study:
    if not (study := session.get(Study, study_id)):
        raise HTTPException(404, "There is no such study. It may have been purged or deleted.")
    return study


def listing(node: Node, text: str, before: int | None, trouble_only: bool) -> list[dict[str, Any]]:
    with node.ledger.read() as session:
        return list(map(_overview, queries.search(session, text, before, trouble_only)))


def details(node: Node, study_id: int, actor: str) -> tuple[dict[str, Any], Exam, list[Image]]:
    with node.ledger.write() as session:
        study = find(session, study_id)
        record(session, study, actor, "viewed")
        views = views_to_report(study.views)
        exam = exam_of(study, views, node.ledger.files)
        shown = _overview(study) | {
            "images": [
                {
                    "id": each.id,
                    "name": _name(each),
                    "sop_uid": each.sop_uid,
                    "state": each.state,
                    "reason": each.reason,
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
            "findings": summary(exam) if views else None,
        }
    return shown, exam, views


def event_data(event: Event) -> dict[str, Any]:
    return {name: getattr(event, name) for name in ("id", "at", "study_id", "study_uid", "actor", "action", "detail")}


def act(node: Node, study_id: int, action: Action, actor: str) -> str:
    with node.ledger.write() as session:
        study = find(session, study_id)
        match action:
            case "retry":
                outcome = f"Images and objects queued again: {actions.retry(session, study, actor)}."
            case "resend":
                outcome = f"Objects to be sent again: {actions.resend(session, study, actor)}."
            case "analyse-again":
                outcome = f"Images to be analysed again: {actions.analyse_again(session, study, actor)}."
            case "delete":
                actions.remove_study(session, study, actor)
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
        results = [result for result in study.results if result.is_current and result.state == "written"]
        exam = exam_of(study, views_to_report(study.views), node.ledger.files)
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


def _overview(study: Study) -> dict[str, Any]:
    views = views_to_report(study.views)
    analysed = [Findings.model_validate_json(view.findings) for view in views if view.findings]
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
        "views": len(views),
        "views_analysed": len(analysed),
        "marks": sum(len(findings.marks(study.operating_point)) for findings in analysed) if analysed else None,
    }


def _name(image: Image) -> str:
    if not image.is_view:
        return "other object"
    return view_name(image.laterality, image.view) + " For Processing" * image.for_processing
