"""Finding studies on a peer and fetching them."""

from collections.abc import Iterable
from typing import Any

from pydicom import Dataset, uid
from pynetdicom import build_context, build_role, evt

from dicomnode.config import Config, Peer
from dicomnode.network.contexts import PLAIN_SYNTAXES
from dicomnode.network.receiving import Receiver
from dicomnode.network.sending import Unreachable, associate
from dicomnode.network.streaming import answer_store, stream_to_disk
from dicomnode.reading.attributes import terms, text
from dicomnode.reading.decoders import DECODED_SYNTAXES
from dicomnode.reading.triage import MAMMOGRAM_CLASSES

FIND, MOVE, GET = (uid.UID(f"1.2.840.10008.5.1.4.1.2.2.{number}") for number in (1, 2, 3))  # Study Root
_SECONDS_FOR_A_STUDY = 900  # an archive may answer only when it has sent everything


def find_studies(config: Config, peer: Peer, dates: str = "", accession: str = "") -> list[str]:
    """The UIDs of the studies with mammograms. Archives that ignore a matching key are filtered here."""
    query = _study_level(StudyInstanceUID="", StudyDate=dates, AccessionNumber=accession, ModalitiesInStudy="MG")
    first, _, last = dates.partition("-")
    found = []
    with associate(config, peer, [build_context(FIND)]) as association:
        if not association.is_established:
            raise Unreachable(f"{peer.ae_title} does not offer C-FIND")
        for status, match in association.send_c_find(query, FIND):
            if match is None:
                _require_success(status, "C-FIND")
            elif (
                "MG" in (terms(match, "ModalitiesInStudy") or ["MG"])
                and (not accession or text(match, "AccessionNumber").casefold() == accession.casefold())
                and (not dates or first <= text(match, "StudyDate") <= (last or first))
            ):
                found.append(text(match, "StudyInstanceUID"))
    return list(dict.fromkeys(filter(None, found)))


def move_study(config: Config, peer: Peer, study_uid: str) -> None:
    with associate(config, peer, [build_context(MOVE)]) as association:
        if not association.is_established:
            raise Unreachable(f"{peer.ae_title} does not offer C-MOVE: try --method get")
        association.dimse_timeout = association.network_timeout = _SECONDS_FOR_A_STUDY
        responses = association.send_c_move(_study_level(StudyInstanceUID=study_uid), config.node.ae_title, MOVE)
        _require_success(_last_status(responses), "C-MOVE")


def get_study(config: Config, peer: Peer, study_uid: str, receiver: Receiver) -> None:
    """Only the study's mammograms are accepted."""
    syntaxes = [*PLAIN_SYNTAXES, *DECODED_SYNTAXES]
    wanted = [build_context(each, syntax) for each in MAMMOGRAM_CLASSES for syntax in dict.fromkeys(syntaxes)]
    roles = [build_role(each, scp_role=True) for each in MAMMOGRAM_CLASSES]
    transfer = receiver.begin(peer.ae_title, peer)
    statuses: list[int] = []

    def on_store(event: evt.Event) -> Dataset:
        statuses.append((status := answer_store(event, receiver, transfer, config.node.ae_title)).Status)
        return status

    try:
        handlers = [(evt.EVT_C_STORE, on_store)]
        with associate(config, peer, [build_context(GET), *wanted], handlers, ext_neg=roles) as association:
            if not any(context.abstract_syntax == GET for context in association.accepted_contexts):
                raise Unreachable(f"{peer.ae_title} does not offer C-GET: try --method move")
            stream_to_disk(association, receiver, transfer)
            status = _last_status(association.send_c_get(_study_level(StudyInstanceUID=study_uid), GET))
    finally:
        receiver.end(transfer)
    # Objects other than mammograms have no context here, and the archive counts them as failures.
    if any(statuses) or not statuses or status.get("Status") != 0xB000:
        _require_success(status, "C-GET")


def _study_level(**keys: str) -> Dataset:
    query = Dataset()
    query.QueryRetrieveLevel = "STUDY"
    for keyword, value in keys.items():
        setattr(query, keyword, value)
    return query


def _last_status(responses: Iterable[tuple[Dataset, Any]]) -> Dataset:
    return [status for status, _ in responses][-1]


def _require_success(status: Dataset, service: str) -> None:
    if "Status" not in status:
        raise Unreachable(f"the peer aborted {service}, or did not answer in time")
    if status.Status == 0xA801:
        raise Unreachable("the peer does not know this node as a move destination: add it there, or use --method get")
    if status.Status != 0:
        raise Unreachable(f"{service} ended with status {status.Status:04X}")
