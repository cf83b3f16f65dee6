"""The table of exams, from a node's records."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Annotated, Any, get_args

from pydantic import BaseModel, BeforeValidator, Field
from sqlalchemy import ColumnElement, Select, func, or_, select, tuple_

from dicomnode.errors import UserError
from dicomnode.ledger.database import Ledger, record
from dicomnode.ledger.queries import PAGE_SIZE, distinct_values
from dicomnode.ledger.schema import ExamRecord, Judgement, Study, Verdict
from dicomnode.results.exam_table import COLUMNS, as_csv

_ROWS_AT_ONCE = 2000
_ORDER = (ExamRecord.day, ExamRecord.id)


def _day(value: object) -> date | None:
    try:
        return date.fromisoformat(str(value).strip()) if value else None
    except ValueError:
        raise ValueError("write a date as 2027-01-31") from None


class Selection(BaseModel):
    """The dates are those of the exams, and both are included."""

    since: Annotated[date | None, BeforeValidator(_day)] = None
    until: Annotated[date | None, BeforeValidator(_day)] = None
    device: str = ""
    q: str = Field(default="", max_length=200)  # a whole accession number, patient ID or study UID

    def conditions(self, ledger: Ledger) -> Iterator[ColumnElement[bool]]:
        # With a text, the sums keep SQLite from walking the days' or the device's index in place of the text's.
        day, device = (column + "" if self.q.strip() else column for column in (ExamRecord.day, ExamRecord.device))
        if self.since:
            yield day >= self.since.isoformat().replace("-", "")
        if self.until:
            yield day <= self.until.isoformat().replace("-", "")
        if self.device:
            yield device == self.device
        if key := ledger.identifier_key(self.q):
            yield or_(
                ExamRecord.accession_key == key, ExamRecord.patient_key == key, ExamRecord.study_uid == self.q.strip()
            )


def devices(ledger: Ledger) -> list[str]:
    with ledger.read() as session:
        return distinct_values(session, ExamRecord.device)


def export_csv(ledger: Ledger, selection: Selection, actor: str) -> Iterator[str]:
    if selection.device and selection.device not in (known := devices(ledger)):
        raise UserError(f'no exam is from "{selection.device}". The devices are: {"; ".join(known) or "none yet"}')
    with ledger.write() as session:
        bounds = selection.model_dump(exclude_defaults=True, exclude={"q"})
        record(
            session, None, actor, "exported", " ".join(["exams", *(f"{key} {each}" for key, each in bounds.items())])
        )
    return as_csv(rows(ledger, selection))


def rows(ledger: Ledger, selection: Selection) -> Iterator[Sequence[Any]]:
    """Oldest first, in the order of COLUMNS. No transaction stays open while a slow reader takes them."""
    table = _table().add_columns(*_ORDER).where(*selection.conditions(ledger)).order_by(*_ORDER).limit(_ROWS_AT_ONCE)
    last: Sequence[Any] = ("", 0)
    while True:
        with ledger.read() as session:
            connection = session.connection()
            # SQLite would walk the whole of a day to reach a row in it, if both were asked for in one comparison.
            same_day = table.where(ExamRecord.day == last[0], ExamRecord.id > last[1])
            batch = (
                connection.execute(same_day).all() or connection.execute(table.where(ExamRecord.day > last[0])).all()
            )
        if not batch:
            return
        yield from (row[: len(COLUMNS)] for row in batch)
        last = batch[-1][len(COLUMNS) :]


def newest(ledger: Ledger, selection: Selection, before: int | None) -> list[dict[str, Any]]:
    """A page of them, and one more if there is another page."""
    table = _table().add_columns(ExamRecord.id, ExamRecord.study_id).where(*selection.conditions(ledger))
    with ledger.read() as session:
        if before and (last := session.get(ExamRecord, before)):
            table = table.where(tuple_(*_ORDER) < (last.day, last.id))
        found = session.execute(table.order_by(*(each.desc() for each in _ORDER)).limit(PAGE_SIZE + 1))
        return list(map(dict, found.mappings()))


def details(ledger: Ledger, record_id: int) -> dict[str, Any] | None:
    with ledger.read() as session:
        if not (exam := session.get(ExamRecord, record_id)):
            return None
        row = session.execute(_table().where(ExamRecord.id == record_id)).mappings().one()
        names = ("uid_key", "analysis", "judgement", "centre", "outline", "reader", "at")
        verdicts = [{name: getattr(verdict, name) for name in names} for verdict in exam.verdicts]
        return {**row, "images": exam.findings, "verdicts": verdicts}


def _table() -> Select[Any]:
    verdicts = select(func.count()).where(Verdict.record_id == ExamRecord.id)
    computed = {
        "accession": Study.accession,
        "patient_id": Study.patient_id,
        "received": func.datetime(ExamRecord.received_at, "unixepoch", "localtime"),
        **{
            f"judged_{each}": verdicts.where(Verdict.judgement == each).scalar_subquery()
            for each in get_args(Judgement)
        },
    }
    columns: dict[str, Any] = dict(ExamRecord.__table__.columns) | computed
    return select(*(columns[name].label(name) for name in COLUMNS)).select_from(ExamRecord).outerjoin(Study)
