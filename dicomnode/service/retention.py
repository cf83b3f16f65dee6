"""Deleting what is no longer needed. A study that is still owed anything is never purged."""

import re
import time
from collections.abc import Callable
from contextlib import suppress

from sqlalchemy import Select, delete, select
from sqlalchemy.orm import Session

from dicomnode.config import NodeSettings
from dicomnode.ledger.database import Ledger, discard, record
from dicomnode.ledger.schema import OWED, Delivery, Event, Image, ImageReview, Pull, Result, Sender, Study
from dicomnode.service import records
from dicomnode.service.memory import Memory
from dicomnode.times import DAY

_OWN_FILE = re.compile(r"[0-9a-f]{32}\.(dcm|png)")
_SECONDS_FOR_LATE_IMAGES = 600
_STUDIES_AT_ONCE = 10  # keeps each transaction short


def purge_old(ledger: Ledger, node: NodeSettings) -> None:
    cutoff = time.time() - node.keep_days * DAY
    # An undeliverable object gets its own keep_days, in which the admin can retry it.
    recently_given_up = select(Result.study_id).join(Delivery)
    recently_given_up = recently_given_up.where(Delivery.state == "undeliverable", Delivery.ended_at >= cutoff)
    old = _finished().where(Study.last_image_at < cutoff, Study.id.not_in(recently_given_up))
    purged = _purge(ledger, old, "it is older than keep_days", lambda: False)
    with ledger.write() as session:
        session.execute(delete(Event).where(Event.at < time.time() - node.keep_audit_days * DAY))
        session.execute(delete(Pull).where(Pull.state.in_(("fetched", "failed")), Pull.changed_at < cutoff))
    if records.remove_older(ledger, time.time() - node.keep_record_days * DAY) or purged:
        ledger.forget_deleted()


def make_room(ledger: Ledger, has_room: Callable[[], bool]) -> None:
    """When the disk runs low, the oldest finished studies go early, and those that could not be delivered last."""
    undeliverable = select(Result.study_id).join(Delivery).where(Delivery.state == "undeliverable")
    given_up = undeliverable.union(select(Sender.study_id).where(Sender.is_waiting))
    for studies in (_finished().where(Study.id.not_in(given_up)), _finished()):
        _purge(
            ledger,
            studies.where(Study.last_image_at < time.time() - _SECONDS_FOR_LATE_IMAGES),
            "the disk is nearly full",
            has_room,
        )


def remove_study(session: Session, study: Study, actor: str, action: str, reason: str = "") -> None:
    discard(session, *(image.file for image in study.images), *(result.file for result in study.results))
    record(session, study, actor, action, reason)
    session.delete(study)


def remove_orphans(ledger: Ledger) -> None:
    """Files that a crash left without a row. Only for start-up, before anything is received."""
    with ledger.read() as session:
        known = {*session.scalars(select(Image.file)), *session.scalars(select(Result.file).filter_by(state="written"))}
        known.update(session.scalars(select(ImageReview.kept_file)))
    for path in ledger.files.iterdir():
        if _OWN_FILE.fullmatch(path.name) and path.name not in known:
            with suppress(OSError):
                path.unlink()


def _finished() -> Select[Study]:
    owed = select(Result.study_id).join(Delivery).where(Delivery.state.in_(OWED))
    pending = select(Result.study_id).where(Result.state == "pending")
    queued = select(Image.study_id).where(Image.state == "queued")
    return select(Study).where(Study.state == "closed", Study.id.not_in(owed.union(pending, queued)))


def _purge(ledger: Ledger, studies: Select[Study], reason: str, is_enough: Callable[[], bool]) -> int:
    count = 0
    while not is_enough():
        with ledger.write() as session:
            batch = session.scalars(studies.order_by(Study.last_image_at).limit(_STUDIES_AT_ONCE)).all()
            for study in batch:
                Memory(session, ledger, study).keep_after_purge()
                remove_study(session, study, "node", "purged", reason)
        if not batch:
            break
        count += len(batch)
    return count
