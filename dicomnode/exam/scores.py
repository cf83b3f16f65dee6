"""A score from 0 to 100 for each breast and for the exam. It ranks exams, and is no probability of cancer."""

import math
from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

from dicomnode.analyses import catalogue
from dicomnode.exam.assembly import Exam
from dicomnode.exam.views import View

_UNJUDGED_SUSPICION = 0.4  # of faint candidates, and of clusters, which no network judges
_LOW = 50.0


@dataclass(frozen=True)
class Scores:
    exam: float | None
    breasts: dict[str, float | None]  # by "L" and "R"
    is_partial: bool  # the exam lacks a view or a search, so its whole score could be higher

    @property
    def words(self) -> str:
        """Short enough for a series description."""
        return "no score" if self.exam is None else f"score {in_words(self.exam, self.is_partial)}"


def in_words(score: float, is_partial: bool) -> str:
    return f"{score:.0f} or more" if is_partial else f"{score:.0f}"


def scores(exam: Exam) -> Scores:
    """From every finding, marked or not. A low score is withheld where something arrived and was not searched."""
    sides = {side: [view for view in exam.views if view.laterality == side] for side in ("L", "R", "")}
    found = {side: _breast_score(exam, views) for side, views in sides.items()}
    highest = max((score for score in found.values() if score is not None), default=None)
    breasts = {side: _unless_low(found[side], exam.are_searched(sides[side]) and not exam.elsewhere) for side in "LR"}
    has_every_search = len(exam.searches) == sum(bool(each.marking) for each in catalogue.ANALYSES)
    return Scores(_unless_low(highest, exam.is_searched_whole), breasts, not (exam.is_whole and has_every_search))


def _breast_score(exam: Exam, views: list[View]) -> float | None:
    """What shows in both projections counts for more. A retake counts once, by its worse image."""
    by_projection: dict[str, float] = defaultdict(float)
    for view in views:
        if searched := [exam.findings[view, each.name] for each in exam.searches if view.was_searched_by(each.name)]:
            chances = (each.certainty * (each.suspicion or _UNJUDGED_SUSPICION) for own in searched for each in own)
            risk = 1 - math.prod(1 - chance for chance in chances)
            by_projection[view.projection] = max(by_projection[view.projection], risk)
    if not (risks := by_projection.values()):
        return None
    # The root spreads the normal exams, whose risks are all small.
    return 100 * math.sqrt((max(risks) + fmean(risks)) / 2)


def _unless_low(score: float | None, is_searched: bool) -> float | None:
    return score if is_searched or (score or 0) >= _LOW else None
