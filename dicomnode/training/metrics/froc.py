"""Free-response ROC: lesions hit against false marks an image."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from dicomnode.exam.views import View
from dicomnode.findings import Finding, Outline, Point
from dicomnode.imaging import outlines
from dicomnode.training.data.cases import Case
from dicomnode.training.data.labelled_image import Lesion
from dicomnode.training.metrics.estimates import by_source

HIT_RADIUS_MM = 15.0
_BOX_MARGIN_MM = 3.0
RATES = (0.25, 0.5, 1.0, 2.0, 4.0)
Basis = Literal["lesion", "image", "exam"]


def hits(centre: Point, lesion: Lesion) -> bool:
    if lesion.boxes:
        return any(math.dist(centre, np.clip(centre, box[:2], box[2:])) <= _BOX_MARGIN_MM for box in lesion.boxes)
    return math.dist(centre, lesion.centre) <= HIT_RADIUS_MM


class OutlineFit(NamedTuple):
    dice: float
    long_axis_error_mm: float  # above zero if the outline is too long


@dataclass(frozen=True)
class Detection:
    """One image's candidates, most certain first, beside its truth."""

    case: Case
    lesions: list[Lesion]
    candidates: list[Finding]
    ignored_regions: Sequence[Outline] = ()
    view: View | None = None  # with the outcomes that the candidates come from
    analysis: str = "masses"
    fits: dict[tuple[int, Point], OutlineFit] = field(default_factory=dict)  # by lesion label and hit's centre

    def best_hit(self, lesion: Lesion) -> Finding | None:
        return next((candidate for candidate in self.candidates if hits(candidate.centre, lesion)), None)

    @cached_property
    def lesion_scores(self) -> list[float]:
        return [hit.certainty if (hit := self.best_hit(lesion)) else 0.0 for lesion in self.lesions]

    @cached_property
    def true_marks(self) -> list[Finding]:
        return [each for each in self.candidates if any(hits(each.centre, lesion) for lesion in self.lesions)]

    @cached_property
    def false_marks(self) -> list[Finding]:
        return [
            each
            for each in self.candidates
            if each not in self.true_marks
            and not any(outlines.contains(region, each.centre) for region in self.ignored_regions)
        ]


class Froc:
    """False marks count on images with no lesion or, in a set that has none, on those with lesions."""

    def __init__(self, detections: Sequence[Detection], basis: Basis = "lesion", malignant_only: bool = False) -> None:
        positives = [detection for detection in detections if detection.case.finding == "lesion"]
        self.counted = [detection for detection in detections if detection.case.finding == "none"] or positives
        self.false_scores = np.sort([mark.certainty for each in self.counted for mark in each.false_marks])[::-1]
        groups: dict[object, list[float]] = defaultdict(list)
        for index, detection in enumerate(positives):
            for lesion, score in zip(detection.lesions, detection.lesion_scores, strict=True):
                if lesion.malignant or not malignant_only:
                    keys = {"lesion": (index, lesion.label), "image": index}
                    groups[keys.get(basis, (detection.case.patient, detection.case.exam))].append(score)
        units = [[max(scores)] if basis == "exam" else scores for scores in groups.values()]
        self.true_scores = np.array([score for scores in units for score in scores])
        self.weights = np.array([1 / len(scores) for scores in units for _ in scores])

    def threshold(self, rate: float) -> float:
        """Marks above this certainty give at most `rate` false marks an image."""
        allowed = math.floor(rate * len(self.counted))
        return float(self.false_scores[allowed]) if allowed < len(self.false_scores) else 0.0

    def sensitivity_above(self, threshold: float) -> float:
        return float(np.average(self.true_scores > threshold, weights=self.weights)) if len(self.weights) else math.nan

    def sensitivity(self, rate: float) -> float:
        return self.sensitivity_above(self.threshold(rate))

    def false_marks_above(self, threshold: float) -> float:
        return float((self.false_scores > threshold).sum() / len(self.counted)) if self.counted else math.nan

    def mean_sensitivity(self) -> float:
        """One steady figure for choosing models: the mean from 0.125 to 2 false marks an image."""
        return float(np.mean([self.sensitivity(rate) for rate in np.geomspace(0.125, 2, 17)]))


def pooled_sensitivity(
    detections: Sequence[Detection], figure: Callable[[Froc], float] = Froc.mean_sensitivity
) -> float:
    """The figure within each source, averaged by the sources' numbers of lesions.

    A source of normals alone counts by its images: its false marks are set against the lesions of all the others.
    """
    if not (positives := [each for each in detections if each.lesions]):
        return math.nan
    curves, weights = [], []
    for own in by_source(detections).values():
        lesions = sum(len(each.lesions) for each in own)
        curves.append(Froc(own if lesions else [*own, *positives]))
        weights.append(lesions or len(own))
    return float(np.average(list(map(figure, curves)), weights=weights))
