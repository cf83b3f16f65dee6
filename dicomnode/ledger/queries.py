"""What the console and the commands show. Each query uses an index, so a full ledger is as quick as an empty one."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field
from sqlalchemy import ColumnElement, CompoundSelect, Select, func, intersect, select, union
from sqlalchemy.orm import InstrumentedAttribute, Session, selectinload

from dicomnode.ledger.schema import (
    IS_UNROUTABLE,
    OWED,
    UNSENT,
    Alert,
    Delivery,
    Event,
    ExamRecord,
    Image,
    NameWord,
    Result,
    Sender,
    Study,
)
from dicomnode.spelling import typed_words

PAGE_SIZE = 50  # a list has one row more if there is a further page
RowNumber = Annotated[int, Field(ge=0, lt=2**63)]


class Search(BaseModel):
    q: str = Field(default="", max_length=200)
    trouble: bool = False
    unreviewed: bool = False
    min_score: Annotated[float | None, BeforeValidator(lambda value: value or None)] = None
    order: Literal["newest", "score"] = "newest"
    before: RowNumber | None = None
    skip: RowNumber = 0


def search(session: Session, wanted: Search) -> list[Study]:
    """Scores and reviews are known only of the studies that have closed."""
    ids, number = select(Study.id), Study.id
    if wanted.unreviewed or wanted.min_score or wanted.order == "score":
        number = ExamRecord.study_id  # type: ignore[assignment]
        ids = ids.join(ExamRecord).where(number.is_not(None))
    if wanted.unreviewed:
        ids = ids.where(~ExamRecord.reviewed, ExamRecord.marks.is_not(None))
    if wanted.min_score:
        ids = ids.where(ExamRecord.exam_score >= wanted.min_score - 0.5)  # as it is shown
    if text := wanted.q.strip():
        ids = ids.where(Study.id.in_(_matching(text)))
    if wanted.trouble:
        ids = ids.where(_is_in_trouble())
    if wanted.before:
        ids = ids.where(Study.id < wanted.before)
    if wanted.order == "score":
        ids = ids.order_by(ExamRecord.exam_score.desc())
    page = session.scalars(ids.order_by(number.desc()).offset(wanted.skip).limit(PAGE_SIZE + 1)).all()
    children = (
        selectinload(Study.exam_record),
        selectinload(Study.images).defer(Image.header),
        selectinload(Study.senders),
        selectinload(Study.results).selectinload(Result.deliveries),
    )
    found = session.scalars(select(Study).where(Study.id.in_(page)).options(*children))
    return sorted(found, key=lambda study: page.index(study.id))


def _matching(text: str) -> CompoundSelect:
    """A UID, a day or month, the start of an accession number or patient ID, or of a name's words in any order."""
    conditions = [_starts_with(Study.accession, text), _starts_with(Study.patient_id, text), Study.study_uid == text]
    if re.fullmatch(r"\d{4}-?\d\d(-?\d\d)?", text):
        conditions.append(_starts_with(Study.study_date, digits := text.replace("-", "")))
        with suppress(ValueError, OverflowError):
            first = datetime.strptime(f"{digits}01"[:8], "%Y%m%d")
            end = first + timedelta(days=1) if len(digits) == 8 else (first + timedelta(days=31)).replace(day=1)
            conditions.append(Study.opened_at.between(first.timestamp(), end.timestamp() - 1e-3))
    matches: list[Select[int]] = [select(Study.id).where(condition) for condition in conditions]
    if words := [select(NameWord.study_id).where(_starts_with(NameWord.word, each)) for each in typed_words(text)]:
        matches.append(intersect(*words).subquery().select())
    return union(*matches)


def _is_in_trouble() -> ColumnElement[bool]:
    """Anything failed, or any result has not arrived."""
    by_delivery = select(Result.study_id).join(Delivery)
    troubled = [
        by_delivery.where(Delivery.state.in_(UNSENT)),
        select(Image.study_id).where(Image.state.in_(("failed", "refused"))),
        select(Sender.study_id).join(Study).where(IS_UNROUTABLE),
        select(Alert.study_id),
    ]
    # Only these can be "not sent", so the others need no look at their results.
    unserved = [
        select(Study.id).filter_by(is_trial=True),
        select(Sender.study_id).filter_by(is_served=False),
        by_delivery.where(Delivery.state == "cancelled"),
    ]
    is_current = Result.state != "superseded"
    has_arrived = is_current & Result.deliveries.any(Delivery.state.in_(("delivered", "withheld")))
    is_not_sent = (Study.state == "closed") & Study.results.any(is_current) & ~Study.results.any(has_arrived)
    return Study.id.in_(union(*troubled, *unserved)) & (is_not_sent | Study.id.in_(union(*troubled)))


def audit_trail(session: Session, before: int | None = None) -> list[Event]:
    events = select(Event).order_by(Event.id.desc()).limit(PAGE_SIZE + 1)
    return list(session.scalars(events.where(Event.id < before) if before else events))


def timeline(session: Session, study: Study) -> list[Event]:
    """Who viewed it is in the audit trail alone."""
    own = select(Event).where(Event.study_id == study.id, Event.action != "viewed")
    return list(session.scalars(own.order_by(Event.id.desc()).limit(500)))[::-1]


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


def distinct_values(session: Session, indexed: InstrumentedAttribute[str]) -> list[str]:
    """By a step through the index for each, where DISTINCT would read all of it."""
    values = [""]
    while following := session.scalar(select(func.min(indexed)).where(indexed > values[-1])):
        values.append(following)
    return values[1:]


def _starts_with(column: InstrumentedAttribute[str], text: str) -> ColumnElement[bool]:
    return column.between(text, text + "\U0010ffff")
