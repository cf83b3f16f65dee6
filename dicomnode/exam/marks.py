"""Marks, and the lesions that they are marks of. A lesion has one number in every view."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic

import numpy as np
from scipy.optimize import linear_sum_assignment

from dicomnode.analyses.analysis import Analysis, Marking
from dicomnode.exam.pairing import is_other_view, is_retake, mismatch
from dicomnode.exam.views import V
from dicomnode.findings import NAMED_POINTS, Finding, NamedPoint, OperatingPoint


@dataclass(eq=False)
class Mark(Generic[V]):
    view: V
    analysis: Analysis
    finding: Finding  # with the certainty that the whole exam gives it
    strictest_point: NamedPoint  # the strictest that shows it
    number: int = 0
    lesion: list["Mark[V]"] = field(default_factory=list)  # this mark, and those of the same lesion in other views

    @property
    def marking(self) -> Marking:
        assert self.analysis.marking
        return self.analysis.marking

    @property
    def identity(self) -> str:
        """Lasts through late views, other operating points and new numbers."""
        return f"{self.view.uid} {self.analysis.name} {self.finding.centre}"

    @property
    def size(self) -> str:
        specks = f", {len(self.finding.specks)} specks" if self.finding.specks else ""
        return f"{self.finding.long_axis_mm:.0f} mm{specks}"

    @property
    def label(self) -> str:
        return f"{self.marking.label} {self.number}"

    @property
    def percent(self) -> str:
        """Never rounded to nothing or to everything."""
        return f"{min(max(self.finding.certainty, 0.01), 0.99):.0%}"

    @property
    def caption(self) -> str:
        return f"{self.number}: {self.percent}, {self.size}"

    @property
    def tracking_id(self) -> str:
        return f"{self.label} in {' and '.join(dict.fromkeys(mark.view.name for mark in self.lesion))}"

    def is_shown_at(self, point: OperatingPoint) -> bool:
        if isinstance(point, float):
            return self.finding.certainty > point
        return NAMED_POINTS.index(self.strictest_point) <= NAMED_POINTS.index(point)


def number_lesions(marks: Sequence[Mark[V]], point: OperatingPoint) -> None:
    """The most certain lesion is number 1. Weaker, optional marks follow, so that they change no number shown."""
    shown = _group([mark for mark in marks if mark.is_shown_at(point)])
    optional = _group([mark for mark in marks if not mark.is_shown_at(point)])
    for number, lesion in enumerate(shown + optional, 1):
        for mark in lesion:
            mark.number, mark.lesion = number, lesion


def _group(marks: Sequence[Mark[V]]) -> list[list[Mark[V]]]:
    """View by view, each mark joins the lesion that it fits best, or begins one. Certain marks are served first."""
    by_view: dict[V, list[Mark[V]]] = {}
    for mark in marks:
        by_view.setdefault(mark.view, []).append(mark)
    lesions: list[list[Mark[V]]] = []
    lesion_of: dict[Mark[V], int] = {}
    views = list(by_view.values())
    for index, own in enumerate(views):
        worth = np.zeros((len(own), len(lesions)))
        for theirs in views[:index]:
            columns = [lesion_of[mark] for mark in theirs]
            worth[:, columns] = np.maximum(worth[:, columns], _worth_of_joining(own, theirs))
        for row, column in zip(*linear_sum_assignment(worth, maximize=True), strict=True):
            if worth[row, column]:
                lesion_of[own[row]] = column
        for mark in own:
            if lesion_of.setdefault(mark, len(lesions)) == len(lesions):
                lesions.append([])
            lesions[lesion_of[mark]].append(mark)
    return sorted(lesions, key=lambda lesion: -max(mark.finding.certainty for mark in lesion))


def _worth_of_joining(own: list[Mark[V]], theirs: list[Mark[V]]) -> np.ndarray:
    view, other = own[0].view, theirs[0].view
    if not is_other_view(view, other) and not is_retake(view, other):
        return np.zeros((len(own), len(theirs)))
    mismatches = mismatch(view, [mark.finding for mark in own], other, [mark.finding for mark in theirs])
    certainties = [
        [one.finding.certainty * two.finding.certainty if one.analysis is two.analysis else 0 for two in theirs]
        for one in own
    ]
    return np.maximum(1 - mismatches**2, 0) * certainties
