"""Each device's routine exams week by week, and whether a week departs from that device's own past."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

from sqlalchemy import delete, func, select, update
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.orm import Session

from dicomnode.ledger.alerts import raise_device_alert
from dicomnode.ledger.database import Ledger
from dicomnode.ledger.queries import distinct_values
from dicomnode.ledger.schema import ExamRecord, WeeklySum

_PAST = timedelta(weeks=26)
_FEWEST_EXAMS, _FEWEST_PAST_EXAMS = 10, 50
_STANDARD_ERRORS = 4.0  # by chance, about once in 16,000 comparisons


@dataclass(frozen=True)
class Measure:
    title: str
    form: str
    least_change: float  # in a busy week, a smaller one is beyond chance and still of no interest
    of: Callable[[ExamRecord], float | None]


def _per_image(count: int | None, record: ExamRecord) -> float | None:
    return count / record.views_analysed if count is not None and record.views_analysed else None


MEASURES = {
    "marks_per_image": Measure("Marks an image", ".2f", 0.1, lambda each: _per_image(each.marks, each)),
    "mean_score": Measure("Mean score", ".0f", 4, lambda each: each.exam_score),
    "dense_ratio": Measure("Dense (c or d)", ".0%", 0.1, lambda each: each.density in "cd" if each.density else None),
    "failed_views_ratio": Measure("Views not analysed", ".1%", 0.02, lambda each: 1 - each.views_analysed / each.views),
    "positioning_faults_ratio": Measure(
        "Views with a positioning fault", ".0%", 0.1, lambda each: _per_image(each.views_with_positioning_faults, each)
    ),
}


class Sums(NamedTuple):
    exams: int = 0
    total: float = 0.0
    squares: float = 0.0

    @classmethod
    def of(cls, parts: list["Sums"]) -> "Sums":
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def mean(self) -> float:
        return max(self.total / self.exams, 0)  # what was added and taken away again may leave a rounding error

    @property
    def variance(self) -> float:
        return max(self.squares / self.exams - self.mean**2, 0)


@dataclass(frozen=True)
class Week:
    device: str
    monday: str
    exams: int
    means: dict[str, float]
    departures: dict[str, float]  # for each measure that departs, its mean in the past


def tally(session: Session, record: ExamRecord, sign: int) -> None:
    """Add a record to its week, or with -1 take it away."""
    if record.origin != "routine":
        return
    week = {"device": record.device, "week": _monday(date.fromisoformat(record.day))}
    rows = [
        week
        | {"measure": name, "basis": _basis(name, record), "count": sign, "total": sign * value}
        | {"squares": sign * value**2}
        for name, measure in MEASURES.items()
        if (value := measure.of(record)) is not None
    ]
    new = insert(WeeklySum)
    added = {name: getattr(WeeklySum, name) + new.excluded[name] for name in ("count", "total", "squares")}
    session.execute(new.on_conflict_do_update(set_=added), rows)
    if sign < 0:
        session.execute(delete(WeeklySum).filter_by(**week, count=0, has_alerted=False))


def latest_weeks(session: Session) -> list[Week]:
    """One for each device."""
    return [week for device in distinct_values(session, WeeklySum.device) for week in weeks_of(session, device, 1)]


def weeks_of(session: Session, device: str, count: int) -> list[Week]:
    """The latest in which it had exams, newest first."""
    own = (WeeklySum.device == device) & (WeeklySum.count > 0)
    latest = select(WeeklySum.week).where(own).distinct().order_by(WeeklySum.week.desc()).limit(count)
    if not (mondays := session.scalars(latest).all()):
        return []
    series: dict[tuple[str, str], dict[str, Sums]] = defaultdict(dict)
    columns = (WeeklySum.week, WeeklySum.measure, WeeklySum.basis, WeeklySum.count, WeeklySum.total, WeeklySum.squares)
    for week, measure, basis, *sums in session.execute(
        select(*columns).where(own, WeeklySum.week >= _since(mondays[-1]))
    ):
        series[measure, basis][week] = Sums._make(sums)
    return [_week(device, monday, series) for monday in mondays]


def recent_weeks(session: Session) -> dict[str, list[Week]]:
    """Of every device, under "this" and "last"."""
    weeks = [week for device in distinct_values(session, WeeklySum.device) for week in weeks_of(session, device, 2)]
    mondays = {"this": _monday(date.today()), "last": _monday(date.today() - timedelta(weeks=1))}
    return {name: [week for week in weeks if week.monday == monday] for name, monday in mondays.items()}


def raise_alerts(ledger: Ledger) -> None:
    """Once for each device, week and measure."""
    with ledger.read() as session:
        departing = [week for weeks in recent_weeks(session).values() for week in weeks if week.departures]
    for week in departing:
        with ledger.write() as session:
            for name, past in week.departures.items():
                own, measure = {"device": week.device, "week": week.monday, "measure": name}, MEASURES[name]
                if not session.scalar(select(func.max(WeeklySum.has_alerted)).filter_by(**own)):
                    session.execute(update(WeeklySum).filter_by(**own).values(has_alerted=True))
                    raise_device_alert(
                        session,
                        f"Device {week.device} departs from its past in the week of {week.monday}. "
                        f"{measure.title}: {week.means[name]:{measure.form}}, where it had {past:{measure.form}}.",
                    )


def _week(device: str, monday: str, series: dict[tuple[str, str], dict[str, Sums]]) -> Week:
    parts, departures, since = defaultdict(list), {}, _since(monday)
    for (name, _), by_week in series.items():
        if own := by_week.get(monday):
            parts[name].append(own)
            past = Sums.of([sums for week, sums in by_week.items() if since <= week < monday])
            if _departs(own, past, MEASURES[name].least_change):
                departures[name] = past.mean
    sums = {name: Sums.of(own) for name, own in parts.items()}
    means = {name: each.mean for name, each in sums.items()}
    return Week(device, monday, max(each.exams for each in sums.values()), means, departures)


def _departs(week: Sums, past: Sums, least_change: float) -> bool:
    if week.exams < _FEWEST_EXAMS or past.exams < _FEWEST_PAST_EXAMS:
        return False
    # The larger variance, so that one failure on a device that never had any is no departure.
    error = math.sqrt(max(week.variance, past.variance) * (1 / week.exams + 1 / past.exams))
    return abs(week.mean - past.mean) > max(_STANDARD_ERRORS * error, least_change)


def _basis(measure: str, record: ExamRecord) -> str:
    """New models, or a new operating point, change the figures with no change in the device."""
    if measure == "failed_views_ratio":
        return ""
    return f"{record.model_version} {record.operating_point}" if measure == "marks_per_image" else record.model_version


def _monday(day: date) -> str:
    return (day - timedelta(days=day.weekday())).isoformat()


def _since(monday: str) -> str:
    return (date.fromisoformat(monday) - _PAST).isoformat()
