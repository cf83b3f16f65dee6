"""Free-response ROC: lesions hit against false marks an image."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from dicomnode.exam.views import View
from dicomnode.findings import Finding, Point
from dicomnode.training.data.cases import Case
from dicomnode.training.data.labelled_image import Lesion
from dicomnode.training.metrics.estimates import by_source

HIT_RADIUS_MM = 15.0
RATES = (0.25, 0.5, 1.0, 2.0, 4.0)
Basis = Literal["lesion", "image", "exam"]


def hits(centre: Point, lesion: Lesion) -> bool:
    return math.dist(centre, lesion.centre) <= HIT_RADIUS_MM


@dataclass(frozen=True)
class Detection:
    """One image's candidates, most certain first, beside its truth."""

    case: Case
    lesions: list[Lesion]
    candidates: list[Finding]
    view: View | None = None  # with the outcomes that the candidates come from
    dice: dict[tuple[int, Point], float] = field(default_factory=dict)  # by lesion label and hit's centre

    def best_hit(self, lesion: Lesion) -> Finding | None:
        return next((candidate for candidate in self.candidates if hits(candidate.centre, lesion)), None)

    @cached_property
    def lesion_scores(self) -> list[float]:
        return [hit.certainty if (hit := self.best_hit(lesion)) else 0.0 for lesion in self.lesions]

    @cached_property
    def false_marks(self) -> list[Finding]:
        return [each for each in self.candidates if not any(hits(each.centre, lesion) for lesion in self.lesions)]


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
    """The figure within each source, averaged by the sources' numbers of lesions."""
    curves = [curve for each in by_source(detections).values() if len((curve := Froc(each)).weights)]
    if not curves:
        return math.nan
    return float(np.average([figure(curve) for curve in curves], weights=[len(curve.weights) for curve in curves]))
