"""How the node is doing, and what an admin must see to."""

import shutil
import statistics
import time
from dataclasses import dataclass

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from dicomnode.config import Config
from dicomnode.ledger.database import Ledger
from dicomnode.ledger.ownership import is_served
from dicomnode.ledger.schema import (
    IS_UNROUTABLE,
    OWED,
    Alert,
    Delivery,
    Fact,
    Image,
    PeerStatus,
    Pull,
    Result,
    Sender,
    Study,
)
from dicomnode.times import soon

_RECENT_DELIVERIES = 100
_LATE_SECONDS = 900
_MOST_ALERTS_SHOWN = 20


@dataclass(frozen=True)
class PeerSummary:
    ae_title: str
    waiting: int
    undeliverable: int
    oldest_waiting_seconds: float
    received_at: float | None
    delivered_at: float | None
    error_at: float | None
    error: str | None
    holdup: str | None  # why its waiting results did not go out at the last try
    next_try_at: float | None


@dataclass(frozen=True)
class Status:
    running: bool
    ready: bool
    device: str | None
    models: str | None
    open_studies: int
    queued_images: int
    failed_images: int
    waiting_objects: int
    undeliverable_objects: int
    free_mb: int
    turnaround_seconds: float | None  # the median from a study's last image to the delivery of its reports
    peers: list[PeerSummary]
    rejected_callers: int  # that gave an AE title, and would be rejected still
    oldest_work_seconds: float  # of any kind that waits
    alerts: list[str]
    dismissible_through: int | None  # set if `dismiss` would clear any: the number of the last alert shown


def status_of(ledger: Ledger, config: Config) -> Status:
    running = is_served(ledger.folder)
    with ledger.read() as session:
        facts = {fact.name: fact.value for fact in session.scalars(select(Fact))}
        peers = _peers(session, config)
        open_studies, queued, failed = (
            session.scalar(select(func.count()).where(condition)) or 0
            for condition in (Study.state.in_(("open", "closing")), Image.state == "queued", Image.state == "failed")
        )
        turnaround, work = _turnaround(session), _oldest_work(session, config.node.quiet_seconds)
        unroutable = _unroutable(session)
        raised = session.execute(select(Alert.id, Alert.text).order_by(Alert.id).limit(_MOST_ALERTS_SHOWN)).all()
    why_not_ready = facts.get("not ready", "it is starting") if running else "it is not running"
    alerts = [f"The node is not ready: {why_not_ready}."] if why_not_ready else []
    if running and (problem := facts.get("config problem")):
        alerts.append(f"The node ignores the latest edit of its config, and keeps the earlier settings: {problem}.")
    if running and (problem := facts.get("GPU problem")):
        alerts.append(f'The networks run on the CPU, since {problem}. Mend that, or set device = "cpu", and restart.')
    gone = [peer for peer in peers if peer.undeliverable and peer.ae_title not in config.receivers]
    for peer in peers:
        if peer.holdup and running:
            alerts.append(
                f"Results cannot be sent to {peer.ae_title}: {peer.holdup}. Next try: {soon(peer.next_try_at)}."
            )
        if peer in gone:
            alerts.append(
                f"Objects for {peer.ae_title} are undeliverable, since it is no peer with a port: "
                f"{peer.undeliverable}. Add it, and they go out."
            )
        elif peer.undeliverable:
            alerts.append(f"Objects for {peer.ae_title} are undeliverable: {peer.undeliverable}. Mend, then retry.")
        if peer.oldest_waiting_seconds > _LATE_SECONDS:
            alerts.append(f"Results have waited {peer.oldest_waiting_seconds / 60:.0f} minutes for {peer.ae_title}.")
    alerts += [f"{each.format(round(seconds / 60))}." for each, seconds in work.items() if seconds > _LATE_SECONDS]
    return Status(
        running=running,
        ready=not why_not_ready,
        device=facts.get("device"),
        models=facts.get("models"),
        open_studies=open_studies,
        queued_images=queued,
        failed_images=failed,
        waiting_objects=sum(peer.waiting for peer in peers),
        undeliverable_objects=sum(peer.undeliverable for peer in peers),
        free_mb=shutil.disk_usage(ledger.folder).free >> 20,
        turnaround_seconds=turnaround,
        peers=peers,
        rejected_callers=int(facts.get("rejected callers", 0)) if running else 0,
        oldest_work_seconds=max(*work.values(), *(peer.oldest_waiting_seconds for peer in peers)),
        alerts=[*alerts, *unroutable, *(alert.text for alert in raised)],
        dismissible_through=raised[-1].id if raised else 0 if unroutable or gone else None,
    )


def holdup_of(session: Session, delivery: Delivery) -> tuple[str | None, float | None]:
    """Why it has not arrived, and when it is tried next. The peer's outage is newer than any answer to it."""
    if delivery.state != "waiting":
        return delivery.error, None
    peer = session.get(PeerStatus, delivery.peer) or PeerStatus()
    if not (reason := peer.outage or delivery.error):
        return None, None
    return reason, max(time.time() + max(delivery.due_at - time.monotonic(), 0), peer.next_try_at or 0)


def _peers(session: Session, config: Config) -> list[PeerSummary]:
    def count_and_oldest(*states: str) -> dict[str, tuple[int, float]]:
        query = select(Delivery.peer, func.count(), func.min(Delivery.created_at)).where(Delivery.state.in_(states))
        return {peer: (count, oldest) for peer, count, oldest in session.execute(query.group_by(Delivery.peer))}

    waiting, undeliverable, now = count_and_oldest(*OWED), count_and_oldest("undeliverable"), time.time()
    summaries = []
    for title in dict.fromkeys([*(peer.ae_title for peer in config.peers), *waiting, *undeliverable]):
        seen = session.get(PeerStatus, title) or PeerStatus()
        (count, oldest), (given_up, _) = (each.get(title, (0, now)) for each in (waiting, undeliverable))
        first = select(Delivery).filter_by(state="waiting", peer=title).order_by(Delivery.due_at).limit(1)
        holdup = holdup_of(session, delivery) if (delivery := session.scalar(first)) else (None, None)
        history = (seen.received_at, seen.delivered_at, seen.error_at, seen.error)
        summaries.append(PeerSummary(title, count, given_up, now - oldest, *history, *holdup))
    return summaries


def _turnaround(session: Session) -> float | None:
    recent = select(Delivery.id).order_by(Delivery.id.desc()).limit(_RECENT_DELIVERIES)
    rows = session.execute(
        select(Delivery.ended_at, Study.last_image_at, Result.kind, Delivery.state)
        .select_from(Delivery)
        .join(Result)
        .join(Study)
        .where(Delivery.id.in_(recent))
    )
    seconds = [end - last for end, last, kind, state in rows if end and state == "delivered" and kind != "seg"]
    return round(statistics.median(found), 2) if (found := [each for each in seconds if each >= 0]) else None


def _oldest_work(session: Session, quiet_seconds: float) -> dict[str, float]:
    """For each kind of work but deliveries, the seconds that its oldest piece has waited."""
    starts = {
        "A study has waited {} minutes to close": select(func.min(Study.waiting_since) + quiet_seconds).where(
            Study.state.in_(("open", "closing"))
        ),
        "An image has waited {} minutes for its analysis": select(func.min(Image.queued_at)).filter_by(state="queued"),
        "A result has waited {} minutes to be built": select(func.min(Result.queued_at)).filter_by(state="pending"),
        "A pull has taken {} minutes": select(func.min(Pull.changed_at)).filter_by(state="fetching"),
    }
    now = time.time()
    return {sentence: max(now - (session.scalar(query) or now), 0) for sentence, query in starts.items()}


def _unroutable(session: Session) -> list[str]:
    waiting = select(Sender.title, func.count()).join(Study).where(IS_UNROUTABLE)
    return [
        f"Studies from {title} cannot be routed, since no peer has that AE title: {count}. Add it, and they go out."
        for title, count in session.execute(waiting.group_by(Sender.title))
    ]
