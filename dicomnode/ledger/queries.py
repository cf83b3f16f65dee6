"""What the console and the commands show. Each query uses an index, so a full ledger is as quick as an empty one."""

import re
import shutil
import statistics
import time
import unicodedata
from dataclasses import dataclass

from sqlalchemy import ColumnElement, func, or_, select
from sqlalchemy.orm import InstrumentedAttribute, Session, selectinload

from dicomnode.config import Config
from dicomnode.ledger.database import Ledger
from dicomnode.ledger.ownership import is_served
from dicomnode.ledger.schema import OWED, Delivery, Event, Fact, Image, PeerStatus, Result, Study

PAGE_SIZE = 50
_RECENT_DELIVERIES = 100
_LATE_SECONDS = 900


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
    alerts: list[str]


def status(ledger: Ledger, config: Config) -> Status:
    running = is_served(ledger.folder)
    with ledger.read() as session:
        facts = {fact.name: fact.value for fact in session.scalars(select(Fact))}
        peers = _peers(session, config)
        open_studies, queued, failed = (
            session.scalar(select(func.count()).where(condition)) or 0
            for condition in (Study.state.in_(("open", "closing")), Image.state == "queued", Image.state == "failed")
        )
        turnaround = _turnaround(session)
    why_not_ready = facts.get("not ready", "it is starting") if running else "it is not running"
    alerts = [f"The node is not ready: {why_not_ready}."] if why_not_ready else []
    for peer in peers:
        if peer.undeliverable:
            alerts.append(f"Objects for {peer.ae_title} are undeliverable: {peer.undeliverable}. Mend, then retry.")
        if peer.oldest_waiting_seconds > _LATE_SECONDS:
            alerts.append(f"Results have waited {peer.oldest_waiting_seconds / 60:.0f} minutes for {peer.ae_title}.")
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
        alerts=alerts,
    )


def search_form(name: str) -> str:
    """Müller^Anna is found by "muller, an"."""
    letters = "".join(each for each in unicodedata.normalize("NFKD", name) if not unicodedata.combining(each))
    return " ".join(re.split(r"[\^,\s]+", letters.casefold())).strip()


def search(session: Session, text: str = "", before: int | None = None, trouble_only: bool = False) -> list[Study]:
    """Newest first. The text is a study date or UID, or the start of an accession number, patient ID or name."""
    ids = select(Study.id)
    if text := text.strip():
        conditions = [
            _starts_with(Study.accession, text),
            _starts_with(Study.patient_id, text),
            Study.study_uid == text,
        ]
        if name := search_form(text):
            conditions.append(_starts_with(Study.search_name, name))
        if re.fullmatch(r"\d{4}-?\d\d(-?\d\d)?", text):
            conditions.append(_starts_with(Study.study_date, text.replace("-", "")))
        ids = ids.where(or_(*conditions))
    if trouble_only:
        unsent = select(Result.study_id).join(Delivery).where(Delivery.state.in_((*OWED, "undeliverable")))
        ids = ids.where(Study.id.in_(unsent.union(select(Image.study_id).where(Image.state == "failed"))))
    if before:
        ids = ids.where(Study.id < before)
    page = select(Study).where(Study.id.in_(ids.order_by(Study.id.desc()).limit(PAGE_SIZE))).order_by(Study.id.desc())
    children = (selectinload(Study.images), selectinload(Study.results).selectinload(Result.deliveries))
    return list(session.scalars(page.options(*children)))


def audit_trail(session: Session, before: int | None = None) -> list[Event]:
    events = select(Event).order_by(Event.id.desc()).limit(PAGE_SIZE)
    return list(session.scalars(events.where(Event.id < before) if before else events))


def timeline(session: Session, study: Study) -> list[Event]:
    return list(session.scalars(select(Event).filter_by(study_id=study.id).order_by(Event.id.desc()).limit(500)))[::-1]


def progress(study: Study) -> str:
    """Where the study is, in a word or two."""
    deliveries = {delivery.state for result in study.results for delivery in result.deliveries}
    if not study.views:
        return "replaced" if any(image.is_view for image in study.images) else "no mammogram"
    if study.state != "closed":
        return "receiving" if study.state == "open" else "analysing"
    if not deliveries and any(result.state == "pending" for result in study.results):
        return "analysing"
    if "undeliverable" in deliveries:
        return "undeliverable"
    if deliveries.intersection(OWED):
        return "sending"
    return "delivered" if "delivered" in deliveries else "not sent"


def _starts_with(column: InstrumentedAttribute[str], text: str) -> ColumnElement[bool]:
    return column.between(text, text + "\U0010ffff")


def _peers(session: Session, config: Config) -> list[PeerSummary]:
    def count_and_oldest(*states: str) -> dict[str, tuple[int, float]]:
        query = select(Delivery.peer, func.count(), func.min(Delivery.created_at)).where(Delivery.state.in_(states))
        return {peer: (count, oldest) for peer, count, oldest in session.execute(query.group_by(Delivery.peer))}

    waiting, undeliverable, now = count_and_oldest(*OWED), count_and_oldest("undeliverable"), time.time()
    summaries = []
    for title in dict.fromkeys([*(peer.ae_title for peer in config.peers), *waiting, *undeliverable]):
        seen = session.get(PeerStatus, title) or PeerStatus()
        (count, oldest), (given_up, _) = (each.get(title, (0, now)) for each in (waiting, undeliverable))
        summaries.append(
            PeerSummary(
                title, count, given_up, now - oldest, seen.received_at, seen.delivered_at, seen.error_at, seen.error
            )
        )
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
