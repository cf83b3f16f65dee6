"""Finding studies on a peer and fetching them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pydicom import Dataset, uid
from pynetdicom import build_context, build_role, evt
from pynetdicom.association import Association

from dicomnode.config import Config, Peer
from dicomnode.network.contexts import contexts_to_fetch
from dicomnode.network.receiving import Receiver
from dicomnode.network.sending import Unreachable, associate
from dicomnode.network.streaming import answer_store, stream_to_disk
from dicomnode.reading.attributes import term, terms, text

FIND, MOVE, GET = (uid.UID(f"1.2.840.10008.5.1.4.1.2.2.{number}") for number in (1, 2, 3))  # Study Root
_SECONDS_FOR_A_STUDY = 900  # an archive may answer only when it has sent everything


def find_studies(config: Config, peer: Peer, dates: str = "", accession: str = "") -> dict[str, str]:
    """The studies with mammograms: each one's UID, and its number of objects if the peer tells it."""
    keys = {"StudyDate": dates, "AccessionNumber": accession, "ModalitiesInStudy": "MG"}
    first, _, last = dates.partition("-")
    with _finding(config, peer) as association:
        matches = _find(association, _query("STUDY", StudyInstanceUID="", NumberOfStudyRelatedInstances="", **keys))
    return {
        study_uid: text(match, "NumberOfStudyRelatedInstances")
        for match in matches
        # Some archives ignore a matching key.
        if (study_uid := text(match, "StudyInstanceUID"))
        and "MG" in (terms(match, "ModalitiesInStudy") or ["MG"])
        and (not accession or text(match, "AccessionNumber").casefold() == accession.casefold())
        and (not dates or first <= text(match, "StudyDate") <= (last or first))
    }


def find_mammograms(config: Config, peer: Peer, study_uid: str) -> set[str]:
    """The UIDs of a study's objects of modality MG. Series by series, since that is all an archive must offer."""
    found = set()
    with _finding(config, peer) as association:
        for series in _find(
            association, _query("SERIES", StudyInstanceUID=study_uid, SeriesInstanceUID="", Modality="")
        ):
            if term(series, "Modality") == "MG":
                keys = {"StudyInstanceUID": study_uid, "SeriesInstanceUID": text(series, "SeriesInstanceUID")}
                matches = _find(association, _query("IMAGE", SOPInstanceUID="", **keys))
                found |= {text(match, "SOPInstanceUID") for match in matches}
    return found - {""}


def move_study(config: Config, peer: Peer, study_uid: str) -> None:
    with associate(config, peer, [build_context(MOVE)]) as association:
        if not association.is_established:
            raise Unreachable(f"{peer.ae_title} does not offer C-MOVE: try the method get")
        association.dimse_timeout = association.network_timeout = _SECONDS_FOR_A_STUDY
        responses = association.send_c_move(_query("STUDY", StudyInstanceUID=study_uid), config.node.ae_title, MOVE)
        _require_success(_last_status(responses), "C-MOVE")


def get_study(config: Config, peer: Peer, study_uid: str, receiver: Receiver) -> None:
    """Only the classes that may hold a mammogram or a rejection note are accepted."""
    wanted = contexts_to_fetch()
    roles = [build_role(each, scp_role=True) for each in dict.fromkeys(str(one.abstract_syntax) for one in wanted)]
    transfer = receiver.begin(peer.ae_title, peer)
    statuses: list[int] = []

    def on_store(event: evt.Event) -> Dataset:
        statuses.append((status := answer_store(event, receiver, transfer, config.node.ae_title)).Status)
        return status

    try:
        handlers = [(evt.EVT_C_STORE, on_store)]
        with associate(config, peer, [build_context(GET), *wanted], handlers, ext_neg=roles) as association:
            if not any(context.abstract_syntax == GET for context in association.accepted_contexts):
                raise Unreachable(f"{peer.ae_title} does not offer C-GET: try the method move")
            stream_to_disk(association, receiver, transfer)
            status = _last_status(association.send_c_get(_query("STUDY", StudyInstanceUID=study_uid), GET))
    finally:
        receiver.end(transfer)
    # Objects of other classes have no context here, and the archive counts them as failures.
    if any(statuses) or not statuses or status.get("Status") != 0xB000:
        _require_success(status, "C-GET")


@contextmanager
def _finding(config: Config, peer: Peer) -> Iterator[Association]:
    with associate(config, peer, [build_context(FIND)]) as association:
        if not association.is_established:
            raise Unreachable(f"{peer.ae_title} does not offer C-FIND")
        yield association


def _find(association: Association, query: Dataset) -> list[Dataset]:
    if not association.is_established:
        raise Unreachable("the peer aborted C-FIND")
    responses = list(association.send_c_find(query, FIND))
    _require_success(_last_status(responses), "C-FIND")
    return [match for _, match in responses if match is not None]


def _query(level: str, **keys: str) -> Dataset:
    query = Dataset()
    query.QueryRetrieveLevel = level
    for keyword, value in keys.items():
        setattr(query, keyword, value)
    return query


def _last_status(responses: Iterable[tuple[Dataset, Any]]) -> Dataset:
    return [status for status, _ in responses][-1]


def _require_success(status: Dataset, service: str) -> None:
    if "Status" not in status:
        raise Unreachable(f"the peer aborted {service}, or did not answer in time")
    if status.Status == 0xA801:
        raise Unreachable("the peer does not know this node as a move destination: add it there, or use the method get")
    if status.Status != 0:
        raise Unreachable(f"{service} ended with status {status.Status:04X}")
