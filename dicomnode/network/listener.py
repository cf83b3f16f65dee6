"""The DICOM listener."""

import contextlib
import logging
import select
import socket
import ssl
import threading
from collections.abc import Callable
from typing import Any

from pydicom.uid import UID
from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.pdu_primitives import SOPClassCommonExtendedNegotiation
from pynetdicom.service_class import StorageServiceClass

from dicomnode.config import Config
from dicomnode.errors import UserError
from dicomnode.network import commitment, contexts, handshake, pynetdicom_patches, transport
from dicomnode.network.admission import Rejection, Rejections, judge
from dicomnode.network.pynetdicom_patches import connection_of
from dicomnode.network.receiving import Receiver, Transfer
from dicomnode.network.streaming import answer_store, stream_to_disk

log = logging.getLogger(__name__)

MOST_UNIDENTIFIED_CONNECTIONS = 64
SECONDS_TO_IDENTIFY = 10
_TLS_HANDSHAKE = 0x16  # the first byte that a TLS client sends


class _Server(pynetdicom_patches.Server):
    """Connections that say nothing cost one sleeping thread, and the oldest gives way to the newest."""

    request_queue_size = 128
    daemon_threads = True
    block_on_close = False
    listener: "Listener"
    tls: ssl.SSLContext | None = None

    def process_request(self, request: Any, client_address: Any) -> None:
        if self.tls:
            request = self.tls.wrap_socket(request, server_side=True, do_handshake_on_connect=False)
        self.listener.await_identity(request)
        super().process_request(request, client_address)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            request.settimeout(SECONDS_TO_IDENTIFY)
            if self._has_spoken(request, client_address[0]):
                self.finish_request(request, client_address)
                return
        except ssl.SSLError as error:
            if error.reason and "EOF" not in error.reason:
                self.listener.note(Rejection("", client_address[0], f"TLS failed: {error.reason}"))
        except OSError:
            pass
        self.listener.stop_waiting(request)
        request.close()

    def _has_spoken(self, request: Any, address: str) -> bool:
        """A connection that closes without a word, such as a load balancer's, asked for nothing and is not noted."""
        if self.tls:
            request.do_handshake()
            return bool(request.pending() or select.select([request], [], [], SECONDS_TO_IDENTIFY)[0])
        first = request.recv(1, socket.MSG_PEEK)
        if first and first[0] != handshake.REQUEST:
            is_tls = first[0] == _TLS_HANDSHAKE
            reason = "it spoke TLS on the plain port" if is_tls else "it did not speak DICOM"
            self.listener.note(Rejection("", address, reason))
        return first == bytes([handshake.REQUEST])


class Listener:
    def __init__(self, config: Callable[[], Config], receiver: Receiver, on_report: commitment.OnReport) -> None:
        self.config, self.receiver, self.on_report = config, receiver, on_report
        self.rejections = Rejections()
        self._lock = threading.Lock()
        self._unidentified: dict[socket.socket, None] = {}
        self._transfers: dict[Association, Transfer] = {}
        self._servers: list[_Server] = []

    def start(self) -> None:
        node, tls = self.config().node, self.config().tls
        self._serve(node.port, None)
        if tls and tls.port:
            self._serve(tls.port, transport.tls_context(tls, server=True))

    def stop(self) -> None:
        for server in self._servers:
            server.shutdown()
        with self._lock:
            open_sockets = [*self._unidentified, *map(connection_of, self._transfers)]
        for connection in filter(None, open_sockets):
            _hang_up(connection)

    def await_identity(self, connection: socket.socket) -> None:
        with self._lock:
            self._unidentified[connection] = None
            if len(self._unidentified) > MOST_UNIDENTIFIED_CONNECTIONS:
                oldest = next(iter(self._unidentified))
                del self._unidentified[oldest]
                _hang_up(oldest)

    def stop_waiting(self, connection: Any) -> None:
        with self._lock:
            self._unidentified.pop(connection, None)

    def note(self, rejection: Rejection) -> None:
        """Only callers that gave a title are logged, so that a port scan cannot fill the log."""
        self.rejections.add(rejection)
        if rejection.calling:
            log.warning("rejected %r at %s: %s", rejection.calling, rejection.address, rejection.reason)

    def sweep(self) -> None:
        """End the transfers of associations whose threads died without an event."""
        for association in list(self._transfers):
            if not association.is_alive():
                self._end(association)

    def _serve(self, port: int, tls: ssl.SSLContext | None) -> None:
        node = self.config().node
        entity = transport.application_entity(node)
        entity.maximum_associations = 2**16  # `judge` counts only peers, where pynetdicom counts strangers too
        entity.add_supported_context(contexts.VERIFICATION)
        handlers: list[Any] = [
            (evt.EVT_CONN_OPEN, lambda event: pynetdicom_patches.patch(event.assoc)),
            (evt.EVT_FSM_TRANSITION, self._note_unusable_request),
            (evt.EVT_REQUESTED, self._admit),
            (evt.EVT_ACCEPTED, self._note_useless_association),
            (evt.EVT_SOP_COMMON, _treat_unknown_classes_as_storage),
            (evt.EVT_C_STORE, lambda event: answer_store(event, self.receiver, self._transfers[event.assoc])),
            (evt.EVT_N_EVENT_REPORT, self._on_event_report),
            (evt.EVT_RELEASED, lambda event: self._end(event.assoc)),
            (evt.EVT_ABORTED, lambda event: self._end(event.assoc)),
        ]
        try:
            server: Any = entity.make_server((node.host, port), evt_handlers=handlers, server_class=_Server)
        except OSError as error:
            raise UserError(f"cannot listen on {node.host}:{port}: {error.strerror}") from error
        server.listener, server.tls = self, tls
        self._servers.append(server)
        threading.Thread(target=server.serve_forever, args=(0.1,), name="listener", daemon=True).start()

    def _admit(self, event: evt.Event) -> None:
        association = event.assoc
        request: Any = association.requestor.primitive
        connection = connection_of(association)
        calling, address = request.calling_ae_title, association.requestor.address
        # pynetdicom carries on if this handler raises, so nothing is supported until the caller is admitted.
        association.acceptor.supported_contexts = []
        over_tls = isinstance(connection, ssl.SSLSocket)
        verdict = judge(self.config(), calling, request.called_ae_title, address, over_tls)
        with self._lock:
            self._unidentified.pop(connection, None)  # type: ignore[arg-type]
            if not isinstance(verdict, Rejection):
                if len(self._transfers) < self.config().node.max_associations:
                    self._transfers[association] = self.receiver.begin(verdict.ae_title, verdict)
                else:
                    verdict = Rejection(calling, address, "max_associations are open", (2, 3, 2))
        if isinstance(verdict, Rejection):
            self.note(verdict)
            association.acse.send_reject(*verdict.code)
            association.kill()
            return
        self.rejections.forget(calling, address)
        stream_to_disk(association, self.receiver, self._transfers[association])
        association.acceptor.supported_contexts = contexts.supported_for(request.presentation_context_definition_list)

    def _note_unusable_request(self, event: evt.Event) -> None:
        """Every request that pynetdicom gives up on before `_admit` sees it. The states are those of PS3.8 9.2."""
        awaiting_request, awaiting_verdict = "Sta2", "Sta3"
        if event.current_state != awaiting_request:
            return
        event.assoc.unbind(evt.EVT_FSM_TRANSITION, self._note_unusable_request)  # or it runs for every PDU
        if event.next_state != awaiting_verdict:
            reason = "its association request was malformed, cut short or of another protocol version"
            self.note(Rejection("", event.assoc.requestor.address, reason))

    def _note_useless_association(self, event: evt.Event) -> None:
        association, caller = event.assoc, event.assoc.requestor
        if not association.accepted_contexts:
            asked = sorted({UID(str(context.abstract_syntax)).name for context in association.rejected_contexts})
            reason = f"the node accepts none of the classes and transfer syntaxes proposed: {', '.join(asked[:3])}"
            self.note(Rejection(caller.ae_title, caller.address, reason))

    def _on_event_report(self, event: evt.Event) -> tuple[int, None]:
        return commitment.answer_report(event, self._transfers[event.assoc].actor, self.on_report)

    def _end(self, association: Association) -> None:
        with self._lock:
            transfer = self._transfers.pop(association, None)
        if transfer:
            self.receiver.end(transfer)


def _treat_unknown_classes_as_storage(event: evt.Event) -> dict[str, SOPClassCommonExtendedNegotiation]:
    services = {}
    for context in event.assoc.acceptor.supported_contexts:
        if contexts.is_storage(sop_class := str(context.abstract_syntax)):
            service = services[sop_class] = SOPClassCommonExtendedNegotiation()
            service.sop_class_uid, service.service_class_uid = sop_class, StorageServiceClass.uid
    return services


def _hang_up(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)
