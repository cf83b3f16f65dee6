"""Associations that this node opens, and sending objects over them."""

import ssl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pydicom
from pynetdicom import build_context, evt
from pynetdicom.association import Association
from pynetdicom.pdu import A_ABORT_RQ, A_ASSOCIATE_RJ
from pynetdicom.presentation import PresentationContext
from pynetdicom.status import code_to_category

from dicomnode.config import Config, Peer
from dicomnode.kinds import SOP_CLASSES
from dicomnode.network import commitment, contexts, pynetdicom_patches, transport
from dicomnode.reading.identity import identity_as_sent


class Unreachable(Exception):
    """Nothing can be sent to the peer at present."""


@dataclass(frozen=True)
class Answer:
    """`refused` is the peer's own no to this object. `lost` also ends the connection."""

    outcome: Literal["stored", "busy", "refused", "lost"]
    detail: str = ""

    @classmethod
    def from_status(cls, status: int | None) -> "Answer":
        if status is None:
            return cls("lost", "the peer aborted or did not answer in time")
        if code_to_category(status) in ("Success", "Warning"):
            return cls("stored")
        return cls.from_failure(status)

    @classmethod
    def from_failure(cls, status: int) -> "Answer":
        if status >> 8 == 0xA7:
            return cls("busy", f"the peer is out of resources (status {status:04X})")
        return cls("refused", f"the peer answered with status {status:04X}")


@contextmanager
def associate(
    config: Config, peer: Peer, wanted: Iterable[PresentationContext], handlers: Iterable[Any] = (), **options: Any
) -> Iterator[Association]:
    """Yields an association that is not established if the peer accepted none of the contexts."""
    if not peer.port:
        raise Unreachable(f"{peer.ae_title} has no port")
    tls: tuple[ssl.SSLContext, str] | None = None
    if peer.tls and config.tls:
        tls = (transport.tls_context(config.tls, server=False), peer.host)
    place = f"{peer.host}:{peer.port}"
    problem = f"no connection to {place}" + (", or its TLS certificate is not trusted" if tls else "")

    def on_open(event: evt.Event) -> None:
        nonlocal problem
        problem = f"{place} took the connection, but did not answer as a DICOM node"
        pynetdicom_patches.patch(event.assoc)

    def on_answer(event: evt.Event) -> None:
        nonlocal problem  # pynetdicom itself loses a rejection that comes at once
        event.assoc.unbind(evt.EVT_PDU_RECV, on_answer)
        if isinstance(event.pdu, A_ASSOCIATE_RJ):
            problem = f"{place} rejected {config.node.ae_title}: {event.pdu.reason_str}"
        elif isinstance(event.pdu, A_ABORT_RQ):
            problem = f"{place} aborted the association that {config.node.ae_title} asked for"

    try:
        association = transport.application_entity(config.node).associate(
            peer.host,
            peer.port,
            list(wanted),
            peer.ae_title,
            max_pdu=transport.MAXIMUM_PDU_BYTES,
            tls_args=tls,
            evt_handlers=[(evt.EVT_CONN_OPEN, on_open), (evt.EVT_PDU_RECV, on_answer), *handlers],
            **options,
        )
    except (OSError, UnicodeError) as error:
        raise Unreachable(f"the host {peer.host} cannot be found") from error
    if not association.is_established and not association.rejected_contexts:
        raise Unreachable(problem)
    try:
        yield association
    finally:
        association.release()


class DicomLink:
    def __init__(self, association: Association) -> None:
        self.association = association

    def store(self, path: Path) -> Answer:
        dataset = pydicom.dcmread(path)
        dataset.update(identity_as_sent(dataset))  # or they are encoded anew for a peer that takes another syntax
        if not self._accepts(dataset.SOPClassUID):
            return Answer("refused", f"the peer does not accept {dataset.SOPClassUID.name}")
        try:
            return Answer.from_status(self.association.send_c_store(dataset).get("Status"))
        except RuntimeError:  # no longer established
            return Answer.from_status(None)
        except ValueError:
            return Answer("refused", f"the peer does not accept {dataset.file_meta.TransferSyntaxUID.name}")

    def offers_commitment(self) -> bool:
        return self._accepts(contexts.COMMITMENT)

    def request_commitment(self, transaction_uid: str, instances: Iterable[tuple[str, str]]) -> None:
        """If the request is lost, its report never comes, and the objects are sent again."""
        if self.association.is_established:
            message = commitment.request(transaction_uid, instances)
            self.association.send_n_action(message, 1, contexts.COMMITMENT, contexts.COMMITMENT_INSTANCE)

    def _accepts(self, sop_class: str) -> bool:
        return any(context.abstract_syntax == sop_class for context in self.association.accepted_contexts)


@contextmanager
def dicom_link(config: Config, peer: Peer, on_report: commitment.OnReport) -> Iterator[DicomLink]:
    classes = [*dict.fromkeys(SOP_CLASSES.values()), *([contexts.COMMITMENT] * peer.storage_commitment)]
    wanted = [build_context(sop_class, list(contexts.PLAIN_SYNTAXES)) for sop_class in classes]
    handlers = [(evt.EVT_N_EVENT_REPORT, commitment.answer_report, [peer.ae_title, on_report])]
    with associate(config, peer, wanted, handlers) as association:
        yield DicomLink(association)


def echo(config: Config, peer: Peer) -> None:
    with associate(config, peer, [build_context(contexts.VERIFICATION)]) as association:
        if not association.is_established or association.send_c_echo().get("Status") != 0:
            raise Unreachable(f"{peer.ae_title} accepts associations, but did not answer C-ECHO")
