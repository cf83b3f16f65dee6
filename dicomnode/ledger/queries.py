"""What the console and the commands show. Each query uses an index, so a full ledger is as quick as an empty one."""

import re
import unicodedata

from sqlalchemy import ColumnElement, or_, select
from sqlalchemy.orm import InstrumentedAttribute, Session, selectinload

from dicomnode.ledger.schema import IS_UNROUTABLE, OWED, UNSENT, Alert, Delivery, Event, Image, Result, Sender, Study

PAGE_SIZE = 50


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
        unsent = select(Result.study_id).join(Delivery).where(Delivery.state.in_(UNSENT))
        failed = select(Image.study_id).where(Image.state.in_(("failed", "refused")))
        unroutable = select(Sender.study_id).join(Study).where(IS_UNROUTABLE)
        ids = ids.where(Study.id.in_(unsent.union(failed, unroutable, select(Alert.study_id))))
    if before:
        ids = ids.where(Study.id < before)
    page = select(Study).where(Study.id.in_(ids.order_by(Study.id.desc()).limit(PAGE_SIZE))).order_by(Study.id.desc())
    children = (
        selectinload(Study.images).selectinload(Image.outcomes),
        selectinload(Study.senders),
        selectinload(Study.results).selectinload(Result.deliveries),
    )
    return list(session.scalars(page.options(*children)))


def audit_trail(session: Session, before: int | None = None) -> list[Event]:
    events = select(Event).order_by(Event.id.desc()).limit(PAGE_SIZE)
    return list(session.scalars(events.where(Event.id < before) if before else events))


def timeline(session: Session, study: Study) -> list[Event]:
    return list(session.scalars(select(Event).filter_by(study_id=study.id).order_by(Event.id.desc()).limit(500)))[::-1]


def progress(study: Study) -> str:
    """Where the study is, in a word or two."""
    deliveries = {delivery.state for result in study.current_results for delivery in result.deliveries}
    if not study.views:
        return "replaced" if any(image.is_view for image in study.images) else "no mammogram"
    if study.state == "open":
        return "receiving"
    if study.state == "closing" or any(image.state == "queued" for image in study.images):
        return "analysing"
    if "undeliverable" in deliveries:
        return "undeliverable"
    if deliveries.intersection(OWED):
        return "sending"
    if any(result.state == "pending" for result in study.results):
        return "analysing"
    if any(sender.is_waiting for sender in study.senders):
        return "unroutable"
    if not study.current_results and any(image.rejection for image in study.views):
        return "rejected"
    return "delivered" if deliveries & {"delivered", "withheld"} else "not sent"


def _starts_with(column: InstrumentedAttribute[str], text: str) -> ColumnElement[bool]:
    return column.between(text, text + "\U0010ffff")
