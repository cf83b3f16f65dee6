"""Every internal of pynetdicom that the node replaces or reaches into. Read it against each new minor version.

The patches apply to one association or server at a time, so other users of pynetdicom in the process see no change.
"""

import contextlib
import io
import select
import socket
import threading
from collections.abc import Callable
from typing import Any

from pynetdicom import _handlers, evt
from pynetdicom.association import Association
from pynetdicom.dimse_messages import C_STORE_RQ, DIMSEMessage
from pynetdicom.dsutils import create_file_meta, encode_file_meta
from pynetdicom.pdu import A_ASSOCIATE_RQ, P_DATA_TF
from pynetdicom.pdu_primitives import P_DATA
from pynetdicom.transport import ThreadedAssociationServer

from dicomnode.network.handshake import tidied
from dicomnode.network.inflow import Inflow
from dicomnode.network.receiving import Spool

_LARGEST_MESSAGE_BYTES = 8 * 2**20  # of anything that is held in memory
_PDUS_SENT_AT_ONCE = 16
_LONGEST_REST_SECONDS = 0.05  # nothing wakes a thread for pynetdicom's timers
_ESTABLISHED, _CONNECTION_CLOSED, _INVALID_PDU = "Sta6", "Evt17", "Evt19"  # PS3.8 9.2


def patch(association: Association) -> None:
    """Call it as the connection opens, before anything is read."""
    _Reader(association).take_over()
    _send_in_large_pieces(association)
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


class _Reader:
    """Reads for the thread that owns the socket (the DUL).

    pynetdicom polls a thousand times a second, reads 4 kB at a time, believes any PDU length, can block for ever on a
    silent peer, and copies each fragment of an image six times.
    """

    def __init__(self, association: Association) -> None:
        connection = connection_of(association)
        assert connection
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.settimeout(association.network_timeout)
        self._association, self._connection, self._inflow = association, connection, Inflow(connection)
        self._dul: Any = association.dul
        self._read_if_ready, self._queue_pdu = self._dul._is_transport_event, self._dul.send_pdu
        self._bell: socket.socket | None = None  # closing it ends a wait

    def take_over(self) -> None:
        self._dul.socket.recv = self._inflow.read
        self._dul._is_transport_event, self._dul.send_pdu = self._read_next_pdu, self._queue_and_ring

    def _read_next_pdu(self) -> bool:
        if self._dul.state_machine.current_state == _ESTABLISHED:
            try:
                while self._await_bytes() and self._pour_fragment():
                    self._dul._idle_timer.restart()
            except (OSError, ValueError):  # `select` raises the second if another thread has closed the socket
                self._dul.event_queue.put(_CONNECTION_CLOSED)
            if self._has_other_work():
                return False
        if self._inflow.unread and connection_of(self._association):
            self._dul._read_pdu_data()
            return True
        return bool(self._read_if_ready())

    def _pour_fragment(self) -> bool:
        message = self._association.dimse.message
        spool = message and getattr(message.data_set, "spool", None)
        return self._inflow.pour_fragment(spool.write) if spool else False

    def _await_bytes(self) -> bool:
        if self._inflow.unread or self._dul.socket.ready:
            return not self._has_other_work()
        ear, self._bell = socket.socketpair()
        with ear, self._bell:
            if self._has_other_work():
                return False
            return self._connection in select.select([self._connection, ear], [], [], _LONGEST_REST_SECONDS)[0]

    def _has_other_work(self) -> bool:
        return bool(self._dul.to_provider_queue.queue or self._dul.event_queue.queue or self._dul._kill_thread)

    def _queue_and_ring(self, primitive: Any) -> None:
        self._queue_pdu(primitive)
        if self._bell:
            self._bell.close()


def _send_in_large_pieces(association: Association) -> None:
    """Many peers take only 16 kB in a PDU, and pynetdicom would take each through its state machine and the kernel."""
    dul: Any = association.dul
    waiting = dul.to_provider_queue

    def send(first: Any) -> None:
        pdus = [first]
        while isinstance(first, P_DATA_TF) and len(pdus) < _PDUS_SENT_AT_ONCE and waiting.queue:
            if not isinstance(waiting.queue[0], P_DATA):
                break
            pdus.append(P_DATA_TF(waiting.get()))
        dul.socket.send(memoryview(b"".join(pdu.encode() for pdu in pdus)))

    dul._send = send


def _tidy_handshakes(association: Association) -> None:
    decode_pdu = association.dul._decode_pdu

    def decode(bytestream: bytearray) -> Any:
        pdu, event = decode_pdu(tidied(bytestream))
        if isinstance(pdu, A_ASSOCIATE_RQ):
            pdu.to_primitive()  # an error here aborts the association; later, it kills a thread and tells nobody
        return pdu, event

    association.dul._decode_pdu = decode  # type: ignore[method-assign]


class _Checkpoint:
    """Where the association's own thread (the reactor) rests: while it has no work, and while another thread sends.

    pynetdicom has an event here, and the sender then spins on the flag `_is_paused`, which three threads write. A
    write at the wrong moment leaves it spinning for ever, or lets the reactor take its answer. Here `clear` itself
    returns once the reactor rests.
    """

    def __init__(self, reactor: Association) -> None:
        self._reactor = reactor
        self._changed = threading.Condition()
        self._is_open = True
        self._is_resting = False

    def wait(self) -> None:
        with self._changed:
            self._is_resting = True
            self._changed.notify_all()
            self._changed.wait_for(self._has_work, _LONGEST_REST_SECONDS)
            self._changed.wait_for(lambda: self._is_open)
            self._is_resting = False

    def ring(self) -> None:
        with self._changed:
            if self._has_work():
                self._changed.notify_all()

    def _has_work(self) -> bool:
        return bool(self._reactor.dimse.msg_queue.queue or self._reactor.dul.to_user_queue.queue)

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
    association._reactor_checkpoint = checkpoint = _Checkpoint(association)
    do_action = association.dul.state_machine.do_action
    send_msg, sending = association.dimse.send_msg, threading.Lock()

    def send_whole_message(primitive: Any, context_id: int) -> None:
        with sending:  # or the answer to a report may land between the fragments of an object
            send_msg(primitive, context_id)

    def act_and_ring(event: str) -> None:
        do_action(event)
        checkpoint.ring()

    association.dimse.send_msg, association.dul.state_machine.do_action = send_whole_message, act_and_ring


class _BoundedBuffer(io.BytesIO):
    def __init__(self, association: Association) -> None:
        super().__init__()
        self.association = association

    def write(self, data: Any) -> int:
        if self.tell() + len(data) <= _LARGEST_MESSAGE_BYTES:
            return super().write(data)
        self.association.dul.event_queue.put(_INVALID_PDU)  # which aborts the association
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
    receive_primitive = provider.receive_primitive

    def receive(primitive: Any) -> None:
        if provider.message is None:
            provider.message = message = DIMSEMessage()
            message.encoded_command_set = _BoundedBuffer(association)
            message.data_set = _DataSet(association, message, open_spool)
        receive_primitive(primitive)

    provider.receive_primitive = receive  # type: ignore[method-assign]


def spool_of(store_request: Any) -> Spool | None:
    """None if no data set came."""
    return getattr(store_request.DataSet, "spool", None)
