"""What detection returns. Points are (x, y) in mm from the image's top-left corner."""

from typing import Literal

from pydantic import BaseModel

Point = tuple[float, float]
Outline = list[Point]
Spacing = tuple[float, float]  # mm between rows, and between columns
OperatingPoint = Literal["specific", "balanced", "candidates"]

FALSE_MARKS_PER_IMAGE: dict[OperatingPoint, float] = {"specific": 0.25, "balanced": 0.5, "candidates": 8.0}


class Candidate(BaseModel):
    certainty: float  # 0 to 1: that this is a soft-tissue lesion, not that it is a cancer
    certainty_alone: float | None = None  # before the breast's other view had a say
    centre: Point
    outline: Outline
    long_axis_mm: float
    area_mm2: float
    over_muscle: bool = False
    strictest_point: OperatingPoint | None = None  # the strictest operating point that marks it

    def is_marked_at(self, point: OperatingPoint) -> bool:
        return (
            self.strictest_point is not None
            and FALSE_MARKS_PER_IMAGE[self.strictest_point] <= FALSE_MARKS_PER_IMAGE[point]
        )


class PairingRule(BaseModel):
    """Travels with the findings, since the other view may come later, when other models are loaded."""

    weight: float
    neutral_support: float
    thresholds: dict[OperatingPoint, float]


class Findings(BaseModel):
    breast: Outline
    muscle: Outline | None
    chest_wall_on_left: bool
    candidates: list[Candidate]  # most certain first
    model_version: str
    pairing_rule: PairingRule | None = None

    def marks(self, point: OperatingPoint) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.is_marked_at(point)]

    def only(self, point: OperatingPoint) -> "Findings":
        return self.model_copy(update={"candidates": self.marks(point)})
