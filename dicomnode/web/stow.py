"""DICOMweb STOW-RS: a second way in, for peers that have a token."""

import hmac
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydicom import Dataset

from dicomnode.config import Peer
from dicomnode.network.admission import Rejection, is_address_of
from dicomnode.network.receiving import OUT_OF_RESOURCES, Receipt
from dicomnode.results.elements import dataset, reference
from dicomnode.web.multipart import Parts
from dicomnode.web.rendering import TheNode, address, bearer_token

router = APIRouter(prefix="/dicom-web")


def _peer(request: Request, node: TheNode) -> Peer:
    token = bearer_token(request).encode()
    for peer in node.config.peers:
        if peer.token and hmac.compare_digest(token, peer.token.get_secret_value().encode()):
            if is_address_of(peer, address(request)) and (request.url.scheme == "https" or not peer.tls):
                return peer
            reason = "STOW-RS from another address than the peer's, or without the TLS that it must use"
            node.listener.note(Rejection(peer.ae_title, address(request), reason))
            raise HTTPException(403, reason)
    node.listener.note(Rejection("", address(request), "STOW-RS without a peer's token"))
    raise HTTPException(401, "Send a peer's token as a Bearer authorization.", {"WWW-Authenticate": "Bearer"})


@router.post("/studies")
@router.post("/studies/{study_uid}")
async def store(
    request: Request, node: TheNode, peer: Annotated[Peer, Depends(_peer)], study_uid: str | None = None
) -> Response:
    if node.intake.open_transfers() >= node.config.node.max_associations:
        node.listener.note(Rejection(peer.ae_title, address(request), "max_associations are open"))
        raise HTTPException(503, "max_associations are open.", {"Retry-After": "5"})
    parts = Parts(node.intake, node.intake.begin(peer.ae_title, peer), study_uid)
    await parts.receive(request)
    receipts = parts.receipts
    stored = [receipt for receipt in receipts if not receipt.status]
    failed = [receipt for receipt in receipts if receipt.status]
    answer = dataset(RetrieveURL=None, ReferencedSOPSequence=[_item(receipt) for receipt in stored])
    if named := [_item(receipt) for receipt in failed if receipt.sop_uid]:
        answer.FailedSOPSequence = named
    if nameless := [dataset(FailureReason=receipt.status) for receipt in failed if not receipt.sop_uid]:
        answer.OtherFailuresSequence = nameless
    is_full = any(receipt.status == OUT_OF_RESOURCES for receipt in failed)
    status = 200 if not failed else 202 if stored else 503 if is_full else 409
    return Response(answer.to_json(), status, media_type="application/dicom+json")


def _item(receipt: Receipt) -> Dataset:
    item = reference(receipt.sop_class, receipt.sop_uid)
    if receipt.status:
        item.FailureReason = receipt.status
    return item
