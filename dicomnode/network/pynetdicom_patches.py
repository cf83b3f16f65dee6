"""Every internal of pynetdicom that the node replaces or reaches into. Read it against each new minor version.

The patches apply to one association or server at a time, so other users of pynetdicom in the process see no change.
"""

import contextlib
import io
import queue
import socket
import threading
from collections.abc import Callable
from typing import Any

from pynetdicom import _handlers, evt
from pynetdicom.association import Association
from pynetdicom.dimse_messages import C_STORE_RQ, DIMSEMessage
from pynetdicom.dsutils import create_file_meta, encode_file_meta
from pynetdicom.pdu import A_ASSOCIATE_RQ
from pynetdicom.transport import ThreadedAssociationServer

from dicomnode.network.handshake import tidied
from dicomnode.network.receiving import Spool

_LARGEST_PDU_BYTES = 4 * 2**20  # some senders overstep what was negotiated
_LARGEST_MESSAGE_BYTES = 8 * 2**20  # of anything that is held in memory


def patch(association: Association) -> None:
    """Call it as the connection opens, before anything is read."""
    _read_in_large_pieces(association)
    _tidy_handshakes(association)
    _take_turns(association)
    # These describe every message for a log that nobody reads.
    association.unbind(evt.EVT_DIMSE_RECV, _handlers.standard_dimse_recv_handler)
    association.unbind(evt.EVT_DIMSE_SENT, _handlers.standard_dimse_sent_handler)
    association.unbind(evt.EVT_PDU_RECV, _handlers.standard_pdu_recv_handler)
    association.unbind(evt.EVT_PDU_SENT, _handlers.standard_pdu_sent_handler)


def connection_of(association: Association) -> socket.socket | None:
    """None once it is closed."""
    return association.dul.socket.socket if association.dul.socket else None


class Server(ThreadedAssociationServer):
    """A base for the server class that `AE.make_server` takes."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.ae._servers.append(self)  # `shutdown` expects it, and only `AE.start_server` does it

    def service_actions(self) -> None:
        """pynetdicom collects garbage here, which stalls every transfer."""


def _read_in_large_pieces(association: Association) -> None:
    """pynetdicom reads 4 kB at a time, believes any PDU length, and can block for ever on a silent peer."""
    connection = connection_of(association)
    assert connection
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.settimeout(association.network_timeout)

    def receive(nr_bytes: int) -> bytearray:
        if nr_bytes > _LARGEST_PDU_BYTES:
            raise OSError("the PDU is larger than was negotiated")
        data = bytearray(nr_bytes)
        missing = memoryview(data)
        while missing and (count := connection.recv_into(missing)):
            missing = missing[count:]
        # A peer that leaves Nagle's algorithm on waits for this acknowledgement, which Linux delays by 40 ms.
        if hasattr(socket, "TCP_QUICKACK"):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        return data[: -len(missing)] if missing else data

    association.dul.socket.recv = receive  # type: ignore[method-assign, union-attr]


def _tidy_handshakes(association: Association) -> None:
    decode_pdu = association.dul._decode_pdu

    def decode(bytestream: bytearray) -> Any:
        pdu, event = decode_pdu(tidied(bytestream))
        if isinstance(pdu, A_ASSOCIATE_RQ):
            pdu.to_primitive()  # an error here aborts the association; later, it kills a thread and tells nobody
        return pdu, event

    association.dul._decode_pdu = decode  # type: ignore[method-assign]


class _Checkpoint:
    """Where the association's own thread (the reactor) rests while another thread sends and awaits an answer.

    pynetdicom has an event here, and the sender then spins on the flag `_is_paused`, which three threads write. A
    write at the wrong moment leaves it spinning for ever, or lets the reactor take its answer. Here `clear` itself
    returns once the reactor rests.
    """

    def __init__(self, reactor: threading.Thread) -> None:
        self._reactor = reactor
        self._changed = threading.Condition()
        self._is_open = True
        self._is_resting = False

    def wait(self) -> None:
        with self._changed:
            self._is_resting = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._is_open)
            self._is_resting = False

    def set(self) -> None:
        with self._changed:
            self._is_open = True
            self._changed.notify_all()

    def clear(self) -> None:
        with self._changed:
            self._is_open = False
            while self._reactor.is_alive() and self._reactor is not threading.current_thread():
                if self._changed.wait_for(lambda: self._is_resting or self._is_open, timeout=0.05):
                    return


class _TurnTakingAssociation(Association):
    """pynetdicom answers each commitment report on a new thread, which must not cross a release."""

    _answering: threading.Lock
    _is_paused = property(lambda self: True, lambda self, value: None)

    def _serve_request(self, msg: Any, context_id: int) -> None:
        with contextlib.nullcontext() if threading.current_thread() is self else self._answering:
            super()._serve_request(msg, context_id)

    def release(self) -> None:
        with self._answering:
            super().release()


def _take_turns(association: Any) -> None:
    association.__class__ = _TurnTakingAssociation  # pynetdicom takes no class of ours
    association._answering = threading.Lock()
    association._reactor_checkpoint = _Checkpoint(association)
    send_msg, sending = association.dimse.send_msg, threading.Lock()

    def send_whole_message(primitive: Any, context_id: int) -> None:
        with sending:  # or the answer to a report may land between the fragments of an object
            send_msg(primitive, context_id)

    association.dimse.send_msg = send_whole_message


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


def spool_data_sets(association: Association, open_spool: Callable[[], Spool]) -> None:
    """Streams each C-STORE's data set to a spool. pynetdicom's own way cannot answer when a write fails."""
    provider = association.dimse
    receive_primitive, get_msg = provider.receive_primitive, provider.get_msg

    def receive(primitive: Any) -> None:
        if provider.message is None:
            provider.message = message = DIMSEMessage()
            message.encoded_command_set = _BoundedBuffer(association)
            message.data_set = _DataSet(association, message, open_spool)
        receive_primitive(primitive)

    def next_message(block: bool = False) -> Any:
        # pynetdicom asks a thousand times a second, and each time takes the GIL from the threads that receive.
        if provider.message and not block:
            with contextlib.suppress(queue.Empty):
                return provider.msg_queue.get(timeout=0.05)
        return get_msg(block)

    provider.receive_primitive, provider.get_msg = receive, next_message  # type: ignore[method-assign]


def spool_of(store_request: Any) -> Spool | None:
    """None if no data set came."""
    return getattr(store_request.DataSet, "spool", None)
