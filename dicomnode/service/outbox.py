"""Which object goes to a peer next, and what the peer's answer means for it."""

import time
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import bindparam, select, update
from sqlalchemy.orm import Session, selectinload

from dicomnode.config import Config, NodeSettings
from dicomnode.kinds import SOP_CLASSES
from dicomnode.ledger import transitions
from dicomnode.ledger.database import Ledger, discard, new_file_name, peer_status, record
from dicomnode.ledger.digests import seal_of
from dicomnode.ledger.schema import IS_UNROUTABLE, OWED, PEER_GONE, UNSENT, Delivery, Image, Result, Sender, Study
from dicomnode.network.commitment import CommitmentReport
from dicomnode.network.sending import Answer
from dicomnode.service.chores import carrying_on
from dicomnode.service.planning import advance, serve_again
from dicomnode.service.routing import is_excluded
from dicomnode.times import DAY

_COMMITMENT_TIMEOUTS = 10  # how many times timeout_seconds an archive has to report
_IS_CHANGING = select(Image.id).where(Image.study_id == Study.id, Image.is_in_doubt).exists()
# Nothing of a study leaves while its exam may be changing.
_NEXT_DUE = (
    select(Delivery.id)
    .join(Result)
    .join(Study)
    .where(Delivery.state.in_(OWED), Delivery.peer == bindparam("peer"), Delivery.due_at <= bindparam("now"))
    .where(Result.state == "written", Study.state == "closed", ~_IS_CHANGING)
    .order_by(Delivery.due_at, Delivery.id)
    .limit(1)
)


@dataclass(frozen=True)
class Parcel:
    delivery_id: int
    path: Path
    sop_class: str
    sop_uid: str


def back_off(failures: int, node: NodeSettings) -> float:
    return min(2.0 ** min(failures - 1, 20), node.longest_retry_seconds)


def has_parcel(ledger: Ledger, peer: str) -> bool:
    with ledger.engine.connect() as connection:
        return connection.scalar(_NEXT_DUE, _due_to(peer)) is not None


def take_parcel(ledger: Ledger, config: Config, peer: str) -> Parcel | None:
    """One at a time, so that a result which was superseded or excluded a moment ago stays here."""
    with ledger.write() as session:
        while delivery_id := session.scalar(_NEXT_DUE, _due_to(peer)):
            result = (delivery := session.get_one(Delivery, delivery_id)).result
            if is_excluded(delivery, config):
                _follow_settings(session, ledger, config, result.study)
            elif is_sound(session, ledger, result):
                delivery.possible_copies += 1
                return Parcel(delivery.id, ledger.files / result.file, SOP_CLASSES[result.kind], result.sop_uid)
    return None


def is_sound(session: Session, ledger: Ledger, result: Result) -> bool:
    """Whether a written result's file is as it was written. If not, it is built again, with the same UID."""
    if result.seal and result.seal == seal_of(ledger.files / result.file):
        return True
    discard(session, result.file)
    result.file = new_file_name()  # the old name may be what is damaged
    transitions.rebuild_result(result)
    record(session, result.study, "node", "rebuilds", f"{result.kind}: its file is lost or damaged")
    return False


def record_answer(
    ledger: Ledger, node: NodeSettings, parcel: Parcel, answer: Answer, transaction_uid: str | None
) -> None:
    """With a transaction UID, a stored object stays owed until the archive commits to it."""
    with ledger.write() as session:
        if not (delivery := session.get(Delivery, parcel.delivery_id)):
            return
        study, status = delivery.result.study, peer_status(session, delivery.peer)
        status.outage = status.next_try_at = None
        if answer.outcome in ("busy", "refused"):
            delivery.possible_copies -= 1
        if answer.outcome == "stored":
            status.delivered_at, was_asked = time.time(), delivery.state == "committing"
            record(session, study, delivery.peer, "received", f"{delivery.result.kind} {parcel.sop_uid}")
            if transaction_uid and delivery.is_owed:
                transitions.await_commitment(delivery, transaction_uid, _COMMITMENT_TIMEOUTS * node.timeout_seconds)
                if was_asked:
                    _note_refusal(session, delivery, node, "the peer has not reported on storage commitment")
            else:
                transitions.deliver(delivery)
        elif delivery.is_owed:
            if delivery.error != answer.detail:
                record(session, study, delivery.peer, "did not take", f"{delivery.result.kind}: {answer.detail}")
            status.error_at, status.error = time.time(), answer.detail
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
                transitions.deliver(delivery)
                record(session, result.study, report.peer, "committed to", result.kind)


def follow_receivers(ledger: Ledger, config: Config) -> None:
    """What is owed to a peer that has left the config is undeliverable, until it is back: it may only be mistyped."""
    orphaned = select(Delivery).where(Delivery.state.in_(OWED), Delivery.peer.not_in(config.receivers))
    given_up = select(Delivery).filter_by(state="undeliverable", error=PEER_GONE)
    with ledger.write() as session:
        for delivery in session.scalars(orphaned).all():
            _give_up(session, delivery, PEER_GONE)
        for delivery in session.scalars(given_up.where(Delivery.peer.in_(config.receivers))).all():
            transitions.owe(delivery)


def make_due(ledger: Ledger) -> None:
    with ledger.write() as session:
        session.execute(update(Delivery).filter_by(state="waiting").values(due_at=0.0))


def count_lost_under(session: Session, config: Config) -> int:
    """How many of the results that wait would not go out if these were the settings."""
    waiting = select(Delivery).where(Delivery.state.in_(OWED))
    studies = selectinload(Delivery.result).selectinload(Result.study).selectinload(Study.senders)
    return sum(
        delivery.peer not in config.receivers or is_excluded(delivery, config)
        for delivery in session.scalars(waiting.options(studies))
    )


def resume(ledger: Ledger, node: NodeSettings) -> None:
    """At the start, when the monotonic clock may have begun anew. Archives get their whole time to report again."""
    due_at = time.monotonic() + _COMMITMENT_TIMEOUTS * node.timeout_seconds
    with ledger.write() as session:
        session.execute(update(Delivery).filter_by(state="committing").values(due_at=due_at))


def follow_peers(ledger: Ledger, config: Config) -> None:
    """After a start or a change of peers: unfinished studies go by the new settings, and all is tried at once."""
    unsent = select(Result.study_id).join(Delivery).where(Delivery.state.in_(UNSENT))
    unrouted = select(Sender.study_id).join(Study).where(IS_UNROUTABLE)
    follow_receivers(ledger, config)
    make_due(ledger)
    with ledger.read() as session:
        study_ids = session.scalars(unsent.union(unrouted, select(Study.id).filter_by(state="closing"))).all()
    for study_id in study_ids:
        with carrying_on(f"routing study {study_id}"), ledger.write() as session:
            if study := session.get(Study, study_id):
                _follow_settings(session, ledger, config, study)


def _follow_settings(session: Session, ledger: Ledger, config: Config, study: Study) -> None:
    """What is excluded gives way to whatever the new settings ask for in its place."""
    for result in study.current_results:
        for delivery in result.deliveries:
            if delivery.state in UNSENT and is_excluded(delivery, config):
                transitions.cancel(delivery)
                record(session, study, "node", "cancelled", f"{result.kind}: {delivery.peer} no longer takes it")
                serve_again(study)
    advance(session, ledger, config, study)


def _due_to(peer: str) -> dict[str, object]:
    return {"peer": peer, "now": time.monotonic()}


def _postpone(session: Session, delivery: Delivery, node: NodeSettings, answer: Answer) -> None:
    transitions.postpone(delivery, back_off(delivery.attempts + 1, node), answer.detail)
    if answer.outcome == "refused":
        _note_refusal(session, delivery, node, answer.detail)
    else:
        delivery.refused_since = None


def _note_refusal(session: Session, delivery: Delivery, node: NodeSettings, reason: str) -> None:
    """Only a refusal ends the waiting, so a peer that is merely down or busy is waited for without limit."""
    now = time.time()
    delivery.error, delivery.refused_since = reason, delivery.refused_since or now
    if now - delivery.refused_since > node.undeliverable_after_days * DAY:
        _give_up(session, delivery, reason)


def _give_up(session: Session, delivery: Delivery, reason: str) -> None:
    transitions.give_up(delivery, reason)
    detail = f"{delivery.result.kind} for {delivery.peer}: {reason}"
    record(session, delivery.result.study, "node", "gave up on", detail)
