"""The console's actions as JSON, for holders of a token."""

from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response

from dicomnode.ledger import alerts, credentials, queries
from dicomnode.ledger.status import status_of
from dicomnode.service import exam_export
from dicomnode.web import exam_pages, peers, studies
from dicomnode.web.rendering import Json, RowId, TheNode, attachment, bearer_token
from dicomnode.web.uploads import receive_uploads


def _holder(request: Request, node: TheNode) -> str:
    if not (name := credentials.token_name(node.ledger, bearer_token(request))):
        raise HTTPException(401, "Send a token from `dicomnode token` as a Bearer.", {"WWW-Authenticate": "Bearer"})
    return f"{name} (API)"


Holder = Annotated[str, Depends(_holder)]
router = APIRouter(prefix="/api", dependencies=[Depends(_holder)])


@router.get("/status")
def status(node: TheNode) -> Json:
    return asdict(status_of(node.ledger, node.config))


@router.post("/alerts/dismiss")
def dismiss(node: TheNode, holder: Holder, through: queries.RowNumber | None = None) -> Json:
    with node.ledger.write() as session:
        return {"dismissed": alerts.dismiss(session, holder, through)}


@router.get("/audit")
def audit(node: TheNode, before: queries.RowNumber | None = None) -> list[Json]:
    with node.ledger.read() as session:
        return list(map(studies.event_data, queries.audit_trail(session, before)[: queries.PAGE_SIZE]))


@router.get("/studies")
def search(node: TheNode, wanted: Annotated[queries.Search, Query()]) -> list[Json]:
    return studies.listing(node, wanted)[: queries.PAGE_SIZE]


@router.get("/exams.csv")
def export(node: TheNode, holder: Holder, selection: Annotated[exam_export.Selection, Query()]) -> Response:
    return attachment(exam_export.export_csv(node.ledger, selection, holder), "exams.csv", "text/csv")


@router.get("/exams")
def list_exams(node: TheNode, wanted: Annotated[exam_pages.Wanted, Query()]) -> list[Json]:
    return exam_export.newest(node.ledger, wanted, wanted.before)[: queries.PAGE_SIZE]


@router.get("/exams/{record_id}")
def exam(node: TheNode, record_id: RowId) -> Json:
    if not (found := exam_export.details(node.ledger, record_id)):
        raise HTTPException(404, "There is no such record.")
    return found


@router.post("/exams/{record_id}/delete")
def delete_exam(node: TheNode, holder: Holder, record_id: RowId) -> Json:
    if not exam_pages.delete_record(node, record_id, holder):
        raise HTTPException(404, "There is no such record.")
    return {"message": "The record was deleted."}


@router.get("/studies/{study_id}")
def study(node: TheNode, holder: Holder, study_id: RowId) -> Json:
    return studies.details(node, study_id, holder)[0]


@router.get("/studies/{study_id}/download")
def download(node: TheNode, holder: Holder, study_id: RowId) -> Response:
    return studies.download(node, study_id, holder)


@router.post("/studies/{study_id}/{action}")
def act(node: TheNode, holder: Holder, study_id: RowId, action: studies.Action) -> Json:
    return {"message": studies.act(node, study_id, action, holder)[0]}


@router.post("/upload")
async def upload(request: Request, node: TheNode, holder: Holder) -> Json:
    transfer = node.intake.begin(holder, None)
    files = await receive_uploads(request, node, transfer)
    refused = [each.reason for each in files if each.outcome == "refused"]
    return {"studies": sorted(transfer.study_ids), "refused": refused, "files": list(map(asdict, files))}


@router.get("/peers")
def list_peers(node: TheNode) -> list[Json]:
    return [peer.model_dump(mode="json", exclude={"token", "stow_authorization"}) for peer in node.config.peers]


@router.get("/rejected")
def rejected(node: TheNode) -> list[Json]:
    names = ("calling", "address", "reason", "code", "at")
    return [{name: getattr(each, name) for name in names} for each in node.listener.rejections.standing(node.config)]


@router.post("/peers", status_code=201)
def add_peer(node: TheNode, holder: Holder, peer: Json) -> list[Json]:
    peers.change(node, holder, None, peer)
    return list_peers(node)


@router.post("/peers/{title:path}/echo")
def echo(node: TheNode, holder: Holder, title: str) -> Json:
    message, is_answering = peers.echo(node, holder, title)
    return {"ok": is_answering, "message": message}


@router.patch("/peers/{title:path}")
def change_peer(node: TheNode, holder: Holder, title: str, changes: Json) -> list[Json]:
    peers.change(node, holder, peers.find(node, title).ae_title, changes)
    return list_peers(node)


@router.delete("/peers/{title:path}")
def remove_peer(node: TheNode, holder: Holder, title: str) -> list[Json]:
    peers.change(node, holder, peers.find(node, title).ae_title, None)
    return list_peers(node)
