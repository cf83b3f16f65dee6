"""The words that every package shares. Points are (x, y) in mm from the upright image's top-left corner."""

from typing import Literal, NamedTuple, get_args

from pydantic import BaseModel, JsonValue

Point = tuple[float, float]
Outline = list[Point]
Spacing = tuple[float, float]  # mm between rows, and between columns
OperatingPoint = Literal["screening", "specific", "balanced", "candidates"]

OPERATING_POINTS: tuple[OperatingPoint, ...] = get_args(OperatingPoint)  # each shows the marks of those before it
DEFAULT_POINT: OperatingPoint = "screening"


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

    thresholds: dict[OperatingPoint, float]
    pairing_weight: float = 0.0
    neutral_support: float = 0.0

    def threshold(self, point: OperatingPoint) -> float:
        """A point that was never calibrated marks what the next weaker one does, never nothing."""
        weaker = OPERATING_POINTS[OPERATING_POINTS.index(point) :]
        return next((self.thresholds[each] for each in weaker if each in self.thresholds), 1.0)

    def strictest_point(self, certainty: float) -> OperatingPoint | None:
        return next((point for point in OPERATING_POINTS if certainty > self.threshold(point)), None)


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
