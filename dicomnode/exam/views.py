"""A view as the exam sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from dicomnode.analyses.anatomy.analysis import Anatomy
from dicomnode.analyses.positioning import Positioning
from dicomnode.findings import Outcomes, Point
from dicomnode.kinds import ImageKind, ImageState

STANDARD_VIEWS = [("R", "CC"), ("L", "CC"), ("R", "MLO"), ("L", "MLO")]


@dataclass(eq=False, kw_only=True)
class View:
    uid: str
    laterality: str  # empty when unknown, as is the projection
    projection: str
    kind: ImageKind = "presentation"
    exposures: Sequence[str] = ()  # twins share one of these
    state: ImageState = "analysed"
    reason: str | None = None  # why it is not analysed
    rejection: str | None = None  # why a rejection note took it back
    outcomes: Outcomes = field(default_factory=dict)

    @property
    def name(self) -> str:
        return view_name(self.laterality, self.projection)

    @property
    def position(self) -> tuple[str, str]:
        return self.laterality, self.projection

    @property
    def is_analysed(self) -> bool:
        return self.state == "analysed"

    @cached_property
    def anatomy(self) -> Anatomy:
        return Anatomy.of(self.outcomes)

    @cached_property
    def guessed_nipple(self) -> Point:
        return self.anatomy.guessed_nipple(self.projection == "MLO")

    @cached_property
    def positioning(self) -> Positioning | None:
        is_measured = self.was_searched_by("positioning")
        return Positioning.model_validate(self.outcomes["positioning"].facts) if is_measured else None

    def was_searched_by(self, analysis: str) -> bool:
        return analysis in self.outcomes and not self.outcomes[analysis].reason


V = TypeVar("V", bound=View)


def view_name(side: str, projection: str) -> str:
    return f"{side} {projection or 'unknown view'}".strip()
