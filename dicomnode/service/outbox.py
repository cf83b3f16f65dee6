"""The state of each delivery."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from dicomnode.config import Config, NodeSettings, Peer
from dicomnode.kinds import SOP_CLASSES
from dicomnode.ledger.actions import outdated
from dicomnode.ledger.database import Ledger, peer_status, record
from dicomnode.ledger.schema import OWED, Delivery, Image, Result
from dicomnode.network.commitment import CommitmentReport
from dicomnode.network.sending import Answer

DAY = 86_400
_COMMITMENT_TIMEOUTS = 10  # how many times timeout_seconds an archive has to report


@dataclass(frozen=True)
class Parcel:
    delivery_id: int
    path: Path
    sop_class: str
    sop_uid: str


def back_off(failures: int, node: NodeSettings) -> float:
    return min(2.0 ** min(failures - 1, 20), node.longest_retry_seconds)


def next_parcel(ledger: Ledger, peer: str) -> Parcel | None:
    """One at a time, so that a result which was cancelled a moment ago stays here."""
    in_doubt = select(Image.study_id).where(Image.state == "queued", Image.earlier_pixel_digest.is_not(None))
    due = (
        select(Delivery.id, Result.file, Result.kind, Result.sop_uid)
        .join(Result)
        .where(Delivery.state.in_(OWED), Delivery.peer == peer, Delivery.due_at <= time.time())
        .where(Result.state == "written", Result.study_id.not_in(in_doubt))
        .order_by(Delivery.due_at, Delivery.id)
    )
    with ledger.read() as session:
        row = session.execute(due.limit(1)).first()
    return row and Parcel(row.id, ledger.files / row.file, SOP_CLASSES[row.kind], row.sop_uid)


def settle(ledger: Ledger, node: NodeSettings, parcel: Parcel, answer: Answer, transaction_uid: str | None) -> None:
    """With a transaction UID, a stored object stays owed until the archive commits to it."""
    now = time.time()
    with ledger.write() as session:
        if not (delivery := session.get(Delivery, parcel.delivery_id)):
            return
        study, status = delivery.result.study, peer_status(session, delivery.peer)
        if answer.outcome == "stored":
            was_cancelled, status.delivered_at = delivery.state == "cancelled", now
            record(session, study, delivery.peer, "received", f"{delivery.result.kind} {parcel.sop_uid}")
            if was_cancelled:
                record(session, study, "node", "had sent", outdated(delivery))
            if transaction_uid and not was_cancelled:
                was_asked = delivery.state == "committing"
                delivery.state, delivery.transaction_uid = "committing", transaction_uid
                delivery.due_at = now + _COMMITMENT_TIMEOUTS * node.timeout_seconds
                if was_asked:
                    _note_refusal(session, delivery, node, "the peer has not reported on storage commitment")
            else:
                delivery.state, delivery.ended_at, delivery.error = "delivered", now, None
        elif delivery.state in OWED:
            if delivery.error != answer.detail:
                record(session, study, delivery.peer, "did not take", f"{delivery.result.kind}: {answer.detail}")
            status.error_at, status.error = now, answer.detail
            _postpone(session, delivery, node, answer)


def apply_commitment(ledger: Ledger, node: NodeSettings, report: CommitmentReport) -> None:
    asked = select(Delivery).filter_by(state="committing", peer=report.peer, transaction_uid=report.transaction_uid)
    with ledger.write() as session:
        for delivery in session.scalars(asked).all():
            result = delivery.result
            if result.sop_uid in report.failed:
                _postpone(session, delivery, node, Answer("refused", "the peer did not commit to storing it"))
                record(session, result.study, report.peer, "did not commit to", result.kind)
            elif result.sop_uid in report.committed:
                delivery.state, delivery.ended_at, delivery.error = "delivered", time.time(), None
                record(session, result.study, report.peer, "committed to", result.kind)


def refuse_for_removed_peers(ledger: Ledger, config: Config) -> None:
    receivers = [peer.ae_title for peer in config.peers if peer.can_receive]
    orphaned = select(Delivery).where(Delivery.state.in_(OWED), Delivery.peer.not_in(receivers))
    with ledger.write() as session:
        for delivery in session.scalars(orphaned).all():
            _note_refusal(session, delivery, config.node, "the peer is no longer configured to receive")


def restart_deliveries(ledger: Ledger, peers: Iterable[Peer]) -> None:
    """After a start or a change of peers: try everything at once, except what a peer no longer wants."""
    outputs = {peer.ae_title: peer.outputs for peer in peers if "outputs" in peer.model_fields_set}
    with ledger.write() as session:
        for delivery, kind in session.execute(
            select(Delivery, Result.kind).join(Result).where(Delivery.state == "waiting")
        ).all():
            delivery.due_at = 0.0
            if delivery.peer in outputs and kind.removesuffix("_optional") not in outputs[delivery.peer]:
                delivery.state, delivery.ended_at = "cancelled", time.time()
                record(session, delivery.result.study, "node", "cancelled", f"{kind}: not in {delivery.peer}'s outputs")


def _postpone(session: Session, delivery: Delivery, node: NodeSettings, answer: Answer) -> None:
    delivery.attempts += 1
    delivery.state, delivery.error = "waiting", answer.detail
    delivery.due_at = time.time() + back_off(delivery.attempts, node)
    if answer.outcome == "refused":
        _note_refusal(session, delivery, node, answer.detail)
    else:
        delivery.refused_since = None


def _note_refusal(session: Session, delivery: Delivery, node: NodeSettings, reason: str) -> None:
    """Only a refusal ends the waiting, so a peer that is merely down or busy is waited for without limit."""
    now = time.time()
    delivery.error, delivery.refused_since = reason, delivery.refused_since or now
    if now - delivery.refused_since > node.undeliverable_after_days * DAY:
        delivery.state, delivery.ended_at = "undeliverable", now
        detail = f"{delivery.result.kind} for {delivery.peer}: {reason}"
        record(session, delivery.result.study, "node", "gave up on", detail)
