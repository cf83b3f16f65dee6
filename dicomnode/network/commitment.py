"""Storage commitment messages (PS3.4 annex J), in the role of the one who asks."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pydicom import Dataset
from pynetdicom.events import Event

from dicomnode.reading.attributes import items, text


@dataclass(frozen=True)
class CommitmentReport:
    peer: str
    transaction_uid: str
    committed: set[str]
    failed: set[str]


OnReport = Callable[[CommitmentReport], None]


def request(transaction_uid: str, instances: Iterable[tuple[str, str]]) -> Dataset:
    message = Dataset()
    message.TransactionUID = transaction_uid
    message.ReferencedSOPSequence = []
    for sop_class, sop_uid in instances:
        item = Dataset()
        item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = sop_class, sop_uid
        message.ReferencedSOPSequence.append(item)
    return message


def answer_report(event: Event, peer: str, on_report: OnReport) -> tuple[int, None]:
    message = event.event_information
    committed, failed = (
        {text(item, "ReferencedSOPInstanceUID") for item in items(message, keyword)}
        for keyword in ("ReferencedSOPSequence", "FailedSOPSequence")
    )
    on_report(CommitmentReport(peer, text(message, "TransactionUID"), committed, failed))
    return 0, None
