"""The words that every package shares. Points are (x, y) in mm from the upright image's top-left corner."""

from typing import Literal, NamedTuple

from pydantic import BaseModel, JsonValue

Point = tuple[float, float]
Outline = list[Point]
Spacing = tuple[float, float]  # mm between rows, and between columns
OperatingPoint = Literal["specific", "balanced", "candidates"]

FALSE_MARKS_PER_IMAGE: dict[OperatingPoint, float] = {"specific": 0.25, "balanced": 0.5, "candidates": 8.0}


class Concept(NamedTuple):
    """A coded term, in the order of pydicom's `Code`."""

    value: str
    scheme: str
    meaning: str


class Measure(NamedTuple):
    key: str  # in findings.json
    concept: Concept
    value: float
    unit: Concept


class Finding(BaseModel):
    certainty: float  # 0 to 1: that this is a lesion, not that it is a cancer
    centre: Point
    outline: Outline
    long_axis_mm: float
    area_mm2: float
    over_muscle: bool = False


class Grading(BaseModel):
    """How findings become marks. It is stored with them, since other models may be loaded when the exam is whole."""

    thresholds: dict[OperatingPoint, float]
    pairing_weight: float = 0.0
    neutral_support: float = 0.0

    def strictest_point(self, certainty: float) -> OperatingPoint | None:
        return next((point for point in FALSE_MARKS_PER_IMAGE if certainty > self.thresholds.get(point, 1.0)), None)


class Outcome(BaseModel):
    """What one analysis made of one image alone."""

    reason: str | None = None  # why it did not run to its end
    model_version: str = ""
    findings: list[Finding] = []  # most certain first
    grading: Grading = Grading(thresholds={})
    regions: dict[str, Outline] = {}
    facts: dict[str, JsonValue] = {}


Outcomes = dict[str, Outcome]  # by the name of the analysis
