"""The words that every package shares. Points are (x, y) in mm from the upright image's top-left corner."""

from contextlib import suppress
from typing import Literal, NamedTuple, get_args

from pydantic import BaseModel, JsonValue

Point = tuple[float, float]
Outline = list[Point]
Spacing = tuple[float, float]  # mm between rows, and between columns
NamedPoint = Literal["screening", "specific", "balanced", "candidates"]
OperatingPoint = NamedPoint | float  # a number is the certainty above which a finding of any kind is marked

NAMED_POINTS: tuple[NamedPoint, ...] = get_args(NamedPoint)  # each shows the marks of those before it
DEFAULT_POINT: NamedPoint = "screening"


def operating_point(value: object) -> OperatingPoint:
    """From a name, a number, or a number as text."""
    if value in NAMED_POINTS:
        return value
    with suppress(ValueError):
        if 0 < (number := float(str(value))) < 1:
            return number
    raise ValueError(f"an operating point is one of {', '.join(NAMED_POINTS)}, or a certainty between 0 and 1")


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


class Speck(NamedTuple):
    x: float
    y: float
    radius_mm: float


class Finding(BaseModel):
    certainty: float  # 0 to 1: that this is a lesion, not that it is a cancer
    centre: Point
    outline: Outline
    long_axis_mm: float
    area_mm2: float
    over_muscle: bool = False
    suspicion: float | None = None  # 0 to 1: that a mass looks malignant; faint candidates are not judged
    specks: list[Speck] = []  # of a cluster


class Grading(BaseModel):
    """How findings become marks. It is stored with them, since other models may be loaded when the exam is whole."""

    thresholds: dict[NamedPoint, float]
    pairing_weight: float = 0.0
    neutral_support: float = 0.0

    def threshold(self, point: NamedPoint) -> float:
        """A point that was never calibrated marks what the next weaker one does, never nothing."""
        weaker = NAMED_POINTS[NAMED_POINTS.index(point) :]
        return next((self.thresholds[each] for each in weaker if each in self.thresholds), 1.0)

    def strictest_point(self, certainty: float) -> NamedPoint | None:
        return next((point for point in NAMED_POINTS if certainty > self.threshold(point)), None)


class Outcome(BaseModel):
    """What one analysis made of one image alone."""

    reason: str | None = None  # why it did not run to its end
    is_declined: bool = False  # the reason is no failure: the analysis does not accept such images
    model_version: str = ""
    findings: list[Finding] = []  # most certain first
    grading: Grading = Grading(thresholds={})
    regions: dict[str, Outline] = {}
    points: dict[str, Point] = {}
    facts: dict[str, JsonValue] = {}


Outcomes = dict[str, Outcome]  # by the name of the analysis
