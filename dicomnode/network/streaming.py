"""Handing the objects that arrive by C-STORE to the node."""

from typing import Any

from pydicom import Dataset
from pynetdicom.association import Association
from pynetdicom.events import Event

from dicomnode.network.pynetdicom_patches import spool_data_sets, spool_of
from dicomnode.network.receiving import Receiver, Transfer


def stream_to_disk(association: Association, receiver: Receiver, transfer: Transfer) -> None:
    spool_data_sets(association, lambda: receiver.spool(transfer))


def answer_store(event: Event, receiver: Receiver, transfer: Transfer, fetched_by: str | None = None) -> Dataset:
    request: Any = event.request
    spool = spool_of(request) or receiver.spool(transfer)
    receipt = receiver.store(transfer, spool, fetched_by or request.MoveOriginatorApplicationEntityTitle)
    status = Dataset()
    status.Status = receipt.status
    if receipt.status:
        status.ErrorComment = receipt.comment[:64]
    return status
