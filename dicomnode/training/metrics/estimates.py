"""Figures with their intervals, as Markdown and JSON."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.stats import binomtest, norm
from sklearn.metrics import roc_auc_score

from dicomnode.training.data.cases import Case

_RESAMPLES = 500


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        digits = 3 if self.high - self.low < 0.05 else 2
        return f"{self.value:.{digits}f} ({self.low:.{digits}f} to {self.high:.{digits}f})"


Cell = Estimate | float | int | str | None
Tables = dict[str, list[dict[str, Cell]]]


class OfACase(Protocol):
    @property
    def case(self) -> Case: ...


T = TypeVar("T", bound=OfACase)


def bootstrap(items: Sequence[T], figures: Callable[[Sequence[T]], Sequence[float]]) -> list[Estimate | None]:
    """Each figure with its 95% interval, resampling whole patients."""
    by_patient: dict[str, list[T]] = defaultdict(list)
    for item in items:
        by_patient[item.case.patient].append(item)
    patients, rng = list(by_patient.values()), np.random.default_rng(0)
    draws = rng.integers(len(patients), size=(_RESAMPLES, len(patients)))

    @cache
    def copy_of(patient: int, number: int) -> list[T]:
        """Under a name of its own, or figures by exam would count a patient who is drawn twice only once."""
        name = {"patient": f"{patient} {number}"}
        return [replace(item, case=item.case.model_copy(update=name)) for item in patients[patient]]  # type: ignore[type-var]

    def sample_of(draw: np.ndarray) -> list[T]:
        counts = enumerate(np.bincount(draw).tolist())
        return [item for patient, count in counts for number in range(count) for item in copy_of(patient, number)]

    samples = np.array([figures(sample_of(draw)) for draw in draws])
    return [
        None if math.isnan(value) else Estimate(float(value), *np.nanpercentile(sample, (2.5, 97.5)).tolist())
        for value, sample in zip(figures(items), samples.T, strict=True)
    ]


def by_source(items: Sequence[T]) -> dict[str, list[T]]:
    sources: dict[str, list[T]] = defaultdict(list)
    for item in items:
        sources[item.case.source].append(item)
    return dict(sources)


def mean(values: Sequence[float]) -> float:
    return float(np.mean(values)) if len(values) else math.nan


def area_under_roc(scores: ArrayLike, is_positive: ArrayLike) -> float:
    return float(roc_auc_score(is_positive, scores)) if len(np.unique(is_positive)) == 2 else math.nan


def proportion(are_so: ArrayLike) -> Estimate | None:
    """With Wilson's interval."""
    if not (count := np.size(are_so)):
        return None
    test = binomtest(int(np.count_nonzero(are_so)), count)
    return Estimate(float(test.statistic), *map(float, test.proportion_ci(method="wilson")))


def auc_with_interval(scores: np.ndarray, is_positive: np.ndarray) -> Estimate | None:
    """Newcombe's score interval (Stat Med 2006;25:559), which needs no resampling and holds even at an AUC of 1."""
    if math.isnan(auc := area_under_roc(scores, is_positive)):
        return None
    pairs = int(is_positive.sum()) * int((~is_positive).sum())

    def excess(true: float) -> float:
        spread = 1 + (len(scores) / 2 - 1) * ((1 - true) / (2 - true) + true / (1 + true))
        return abs(true - auc) - norm.ppf(0.975) * math.sqrt(true * (1 - true) * spread / pairs)

    inside = min(max(auc, 1e-12), 1 - 1e-12)
    low, high = (end if auc == end else brentq(excess, end, inside) for end in (0.0, 1.0))
    return Estimate(auc, low, high)


def publish(
    tables: Tables, stem: Path, intervals: str = "from a bootstrap by patient", **facts: str
) -> tuple[dict[str, Any], str]:
    """Writes `<stem>.json` and `<stem>.md`, and returns what they hold."""
    tables = {title: rows for title, rows in tables.items() if rows}
    lines = [", ".join(f"{name}: {value}" for name, value in facts.items())]
    lines.append(f"Brackets hold 95% intervals, {intervals}.")
    for title, rows in tables.items():
        lines += ["", f"## {title}", "", *as_markdown(rows)]
    markdown, figures = "\n".join(lines), as_data(facts | tables)
    stem.with_suffix(".md").write_text(markdown + "\n", encoding="utf-8")
    stem.with_suffix(".json").write_text(json.dumps(figures, indent=1) + "\n")
    return figures, markdown


def as_markdown(rows: list[dict[str, Cell]]) -> list[str]:
    return [_line(list(rows[0])), _line(["---"] * len(rows[0])), *(_line(list(row.values())) for row in rows)]


def as_data(value: object) -> Any:
    """With each estimate as a dictionary."""
    return json.loads(json.dumps(value, default=asdict))


def _line(cells: list[Cell]) -> str:
    texts = ("" if cell is None else f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    return "| " + " | ".join(text.replace("|", "\\|") for text in texts) + " |"
