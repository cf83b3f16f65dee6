"""The exam: all that results, pages and figures know of a study."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic

from dicomnode.analyses import catalogue
from dicomnode.analyses.analysis import Analysis
from dicomnode.analyses.density import composition, level_of
from dicomnode.exam.choosing import choose
from dicomnode.exam.marks import Mark, number_lesions
from dicomnode.exam.pairing import weigh
from dicomnode.exam.views import STANDARD_VIEWS, V, view_name
from dicomnode.findings import NAMED_POINTS, Finding, NamedPoint, OperatingPoint


@dataclass(frozen=True)
class Elsewhere:
    """How many views of the study are known to exist, and cannot be part of this exam."""

    under_other_patients: int = 0
    purged: int = 0

    def __bool__(self) -> bool:
        return bool(self.under_other_patients or self.purged)


@dataclass(frozen=True)
class Exam(Generic[V]):
    views: list[V]  # those that count, in a fixed order
    rejected: list[V]
    elsewhere: Elsewhere
    searches: list[Analysis]  # the analyses that could have given marks
    findings: dict[tuple[V, str], list[Finding]]  # by view and analysis, weighed with the other views
    candidates: list[Mark[V]]  # all that any operating point marks
    operating_point: OperatingPoint
    model_version: str

    @property
    def analysed(self) -> list[V]:
        return [view for view in self.views if view.is_analysed]

    @property
    def not_analysed(self) -> list[V]:
        return [view for view in self.views if not view.is_analysed]

    @property
    def missing_views(self) -> list[str]:
        present = {view.position for view in self.views if view.state != "refused"}
        return [view_name(*position) for position in STANDARD_VIEWS if position not in present]

    @property
    def is_searched_whole(self) -> bool:
        """Whether every search ran on every view of the study that is known to exist."""
        return bool(self.views) and self.are_searched(self.views) and not self.elsewhere

    def are_searched(self, views: Iterable[V]) -> bool:
        return all(view.was_searched_by(search.name) for view in views for search in self.searches)

    @property
    def declined(self) -> dict[Analysis, str]:
        """The searches that accepted none of the views, with a reason."""
        return {
            each: reason
            for view in self.analysed
            for each in catalogue.ANALYSES
            if each.marking and each not in self.searches and each.name in view.outcomes
            if (reason := view.outcomes[each.name].reason)
        }

    @property
    def density(self) -> str | None:
        levels = [level_of(view.outcomes["density"]) for view in self.views if view.was_searched_by("density")]
        return composition(levels) if levels else None

    @property
    def is_whole(self) -> bool:
        return self.is_searched_whole and not self.missing_views

    def marks(self, view: V | None = None) -> list[Mark[V]]:
        shown = (mark for mark in self.candidates if mark.is_shown_at(self.operating_point))
        return [mark for mark in shown if view in (None, mark.view)]

    @property
    def weaker_points(self) -> tuple[NamedPoint, ...]:
        """Those that may show more marks. Beside a number, any of them may."""
        point = self.operating_point
        return NAMED_POINTS if isinstance(point, float) else NAMED_POINTS[NAMED_POINTS.index(point) + 1 :]

    def weakness_of(self, mark: Mark[V]) -> int:
        """0 for a mark that is shown, 1 for one that the next weaker point adds, and so on."""
        return 0 if mark.is_shown_at(self.operating_point) else 1 + self.weaker_points.index(mark.strictest_point)

    def weaker_marks(self, view: V) -> list[Mark[V]]:
        return [mark for mark in self.candidates if mark.view is view and not mark.is_shown_at(self.operating_point)]


def assemble(
    views: Iterable[V], point: OperatingPoint, elsewhere: Elsewhere | None = None, model_version: str = "none"
) -> Exam[V]:
    """The same for any order of the views. `model_version` serves where no view has an outcome that names one."""
    choice = choose(views)
    outcomes = [(name, outcome) for view in choice.counted for name, outcome in view.outcomes.items()]
    ran = {name for name, outcome in outcomes if not outcome.is_declined}
    searches = [each for each in catalogue.ANALYSES if each.marking and (each.name in ran or not ran)]
    findings, candidates = {}, []
    for view in choice.counted:
        for search in (each for each in searches if view.was_searched_by(each.name)):
            findings[view, search.name] = weighed = weigh(view, search.name, choice.counted)
            for finding in weighed:
                if strictest := view.outcomes[search.name].grading.strictest_point(finding.certainty):
                    candidates.append(Mark(view, search, finding, strictest))
    number_lesions(candidates, point)
    return Exam(
        views=choice.counted,
        rejected=choice.rejected,
        elsewhere=elsewhere or Elsewhere(),
        searches=searches,
        findings=findings,
        candidates=candidates,
        operating_point=point,
        model_version=outcomes[-1][1].model_version if outcomes else model_version,
    )
