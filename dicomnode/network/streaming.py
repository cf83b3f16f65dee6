"""Streaming C-STORE data sets to a spool. pynetdicom's own way cannot answer when a write fails."""

import contextlib
import io
import queue
from collections.abc import Callable
from typing import Any

from pydicom import Dataset
from pynetdicom.association import Association
from pynetdicom.dimse_messages import C_STORE_RQ, DIMSEMessage
from pynetdicom.dsutils import create_file_meta, encode_file_meta
from pynetdicom.events import Event

from dicomnode.network.receiving import Receiver, Spool, Transfer

_LARGEST_MESSAGE_BYTES = 8 * 2**20  # of anything that is held in memory


class _BoundedBuffer(io.BytesIO):
    def __init__(self, association: Association) -> None:
        super().__init__()
        self.association = association

    def write(self, data: Any) -> int:
        if self.tell() + len(data) <= _LARGEST_MESSAGE_BYTES:
            return super().write(data)
        self.association.dul.event_queue.put("Evt19")  # an invalid PDU, which aborts the association
        return 0


class _DataSet(_BoundedBuffer):
    def __init__(self, association: Association, message: DIMSEMessage, open_spool: Callable[[], Spool]) -> None:
        super().__init__(association)
        self.message: DIMSEMessage | None = message
        self.open_spool = open_spool
        self.spool: Spool | None = None

    def write(self, data: Any) -> int:
        if isinstance(self.message, C_STORE_RQ):
            context = next(cx for cx in self.association.accepted_contexts if cx.context_id == self.message.context_id)
            meta = create_file_meta(
                sop_class_uid=context.abstract_syntax,  # type: ignore[arg-type]
                sop_instance_uid=self.message.command_set.get("AffectedSOPInstanceUID") or "1",  # type: ignore[arg-type]
                transfer_syntax=context.transfer_syntax[0],
            )
            self.spool = self.open_spool()
            self.spool.write(bytes(128) + b"DICM" + encode_file_meta(meta))
        self.message = None
        if not self.spool:
            return super().write(data)
        self.spool.write(data)
        return len(data)


def stream_to_disk(association: Association, receiver: Receiver, transfer: Transfer) -> None:
    provider = association.dimse
    receive_primitive, get_msg = provider.receive_primitive, provider.get_msg

    def receive(primitive: Any) -> None:
        if provider.message is None:
            provider.message = message = DIMSEMessage()
            message.encoded_command_set = _BoundedBuffer(association)
            message.data_set = _DataSet(association, message, lambda: receiver.spool(transfer))
        receive_primitive(primitive)

    def next_message(block: bool = False) -> Any:
        # pynetdicom asks a thousand times a second, and each time takes the GIL from the threads that receive.
        if provider.message and not block:
            with contextlib.suppress(queue.Empty):
                return provider.msg_queue.get(timeout=0.05)
        return get_msg(block)

    provider.receive_primitive, provider.get_msg = receive, next_message  # type: ignore[method-assign]


def answer_store(event: Event, receiver: Receiver, transfer: Transfer, fetched_by: str | None = None) -> Dataset:
    request: Any = event.request
    spool = getattr(request.DataSet, "spool", None) or receiver.spool(transfer)
    receipt = receiver.store(transfer, spool, fetched_by or request.MoveOriginatorApplicationEntityTitle)
    status = Dataset()
    status.Status = receipt.status
    if receipt.status:
        status.ErrorComment = receipt.comment[:64]
    return status
