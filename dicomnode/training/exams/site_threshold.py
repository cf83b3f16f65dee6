"""The operating point at which a chosen share of a node's own routine exams gets a mark. It needs no labels."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import select

from dicomnode.analyses.model_set import ModelSet
from dicomnode.config import AnalysisSettings
from dicomnode.errors import UserError
from dicomnode.findings import OperatingPoint
from dicomnode.ledger.database import Ledger
from dicomnode.ledger.schema import ExamRecord
from dicomnode.times import DAY
from dicomnode.training.metrics.estimates import Cell, proportion
from dicomnode.training.metrics.operating_points import FEWEST_IMAGES

_ALL = "all"


class SiteThresholds(NamedTuple):
    for_all: float | None
    by_device: dict[str, float]
    rows: list[dict[str, Cell]]


class _Exam(NamedTuple):
    device: str
    images: int
    marks: int
    highest_certainty: float


def site_thresholds(
    ledger: Ledger, settings: AnalysisSettings, marked_share: float, days: float, is_by_device: bool
) -> SiteThresholds:
    models = ModelSet.read(settings.models)
    exams = _recent_exams(ledger, models.version, days)
    groups: dict[str, list[_Exam]] = defaultdict(list)
    for exam in exams:
        groups[exam.device].append(exam)
    levels = {
        name: _threshold(own, marked_share)
        for name, own in (groups if is_by_device else {_ALL: exams}).items()
        if _images(own) >= FEWEST_IMAGES
    }
    if not levels:
        most = max(map(_images, groups.values()), default=0) if is_by_device else _images(exams)
        raise UserError(
            f"a threshold needs at least {FEWEST_IMAGES} images{' of one device' if is_by_device else ''}, and the "
            f"routine exams of the last {days:g} days, searched whole with today's models, have {most}"
        )
    rows = []
    for device, own in sorted(groups.items()):
        old = _in_words(settings.point_for(device), models)
        rows.append(_row(device, own, old, levels.get(device if is_by_device else _ALL)))
    if is_by_device:
        return SiteThresholds(None, levels, rows)
    whole = [_row(_ALL, exams, _in_words(settings.operating_point, models), levels[_ALL])] if len(groups) > 1 else []
    return SiteThresholds(levels[_ALL], {}, whole + rows)


def _recent_exams(ledger: Ledger, model_version: str, days: float) -> list[_Exam]:
    """Other models give other certainties, and an exam with a view that failed had fewer chances of a mark."""
    recent = select(ExamRecord.device, ExamRecord.views, ExamRecord.marks, ExamRecord.highest_certainty).where(
        ExamRecord.received_at >= time.time() - days * DAY,
        ExamRecord.origin == "routine",
        ExamRecord.model_version == model_version,
        ExamRecord.views_analysed == ExamRecord.views,
    )
    with ledger.read() as session:
        return list(map(_Exam._make, session.execute(recent)))


def _threshold(exams: Sequence[_Exam], marked_share: float) -> float:
    """Midway between the last exam that is marked and the first that is not."""
    levels = [1.0, *sorted((exam.highest_certainty for exam in exams), reverse=True), 0.0]
    marked = math.floor(marked_share * len(exams) + 0.5)
    return min(max(round((levels[marked] + levels[marked + 1]) / 2, 5), 1e-5), 1 - 1e-5)


def _row(device: str, exams: Sequence[_Exam], old: str, level: float | None) -> dict[str, Cell]:
    return {
        "device": device,
        "exams": len(exams),
        "images": _images(exams),
        "old threshold": old,
        "exams that were marked": proportion([exam.marks > 0 for exam in exams]),
        "new threshold": level or f"unchanged: under {FEWEST_IMAGES} images",
        "exams that it marks": level and proportion([exam.highest_certainty > level for exam in exams]),
    }


def _images(exams: Sequence[_Exam]) -> int:
    return sum(exam.images for exam in exams)


def _in_words(point: OperatingPoint, models: ModelSet) -> str:
    if isinstance(point, float):
        return f"{point:.3f}"
    masses, clusters = (models.settings[name].scoring.grading.threshold(point) for name in ("lesion", "calcifications"))
    return f"{point}: {masses:.3f} for masses, {clusters:.3f} for clusters"
