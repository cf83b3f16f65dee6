"""The console's actions as JSON, for holders of a token."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from dicomnode.ledger import alerts, credentials, queries
from dicomnode.ledger.status import status_of
from dicomnode.web import peers, studies
from dicomnode.web.monitoring import Before
from dicomnode.web.multipart import receive_parts
from dicomnode.web.rendering import RowId, TheNode, bearer_token
from dicomnode.web.study_pages import SearchText

Json = dict[str, Any]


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
def dismiss(node: TheNode, holder: Holder, through: Before = None) -> Json:
    with node.ledger.write() as session:
        return {"dismissed": alerts.dismiss(session, holder, through)}


@router.get("/audit")
def audit(node: TheNode, before: Before = None) -> list[Json]:
    with node.ledger.read() as session:
        return list(map(studies.event_data, queries.audit_trail(session, before)))


@router.get("/studies")
def search(node: TheNode, q: SearchText = "", before: Before = None, trouble: bool = False) -> list[Json]:
    return studies.listing(node, q, before, trouble)


@router.get("/studies/{study_id}")
def study(node: TheNode, holder: Holder, study_id: RowId) -> Json:
    return studies.details(node, study_id, holder)[0]


@router.get("/studies/{study_id}/download")
def download(node: TheNode, holder: Holder, study_id: RowId) -> Response:
    return studies.download(node, study_id, holder)


@router.post("/studies/{study_id}/{action}")
def act(node: TheNode, holder: Holder, study_id: RowId, action: studies.Action) -> Json:
    return {"message": studies.act(node, study_id, action, holder)}


@router.post("/upload")
async def upload(request: Request, node: TheNode, holder: Holder) -> Json:
    transfer = node.intake.begin(holder, None)
    receipts = await receive_parts(request, node.intake, transfer)
    return {"studies": sorted(transfer.study_ids), "refused": [each.comment for each in receipts if each.status]}


@router.get("/peers")
def list_peers(node: TheNode) -> list[Json]:
    return [peer.model_dump(mode="json", exclude={"token", "stow_authorization"}) for peer in node.config.peers]


@router.get("/rejected")
def rejected(node: TheNode) -> list[Json]:
    return list(map(asdict, node.listener.rejections.newest_first()))


@router.post("/peers", status_code=201)
def add_peer(node: TheNode, holder: Holder, peer: Json) -> list[Json]:
    peers.change(node, holder, None, peer)
    return list_peers(node)


@router.post("/peers/{title:path}/echo")
def echo(node: TheNode, title: str) -> Json:
    message, is_answering = peers.echo(node, title)
    return {"ok": is_answering, "message": message}


@router.patch("/peers/{title:path}")
def change_peer(node: TheNode, holder: Holder, title: str, changes: Json) -> list[Json]:
    peers.change(node, holder, peers.find(node, title).ae_title, changes)
    return list_peers(node)


@router.delete("/peers/{title:path}")
def remove_peer(node: TheNode, holder: Holder, title: str) -> list[Json]:
    peers.change(node, holder, peers.find(node, title).ae_title, None)
    return list_peers(node)
