"""What calibration and evaluation need to know of the two analyses that give marks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from dicomnode.analyses.analysis import Analysis
from dicomnode.analyses.calcifications.analysis import CalcificationAnalysis
from dicomnode.analyses.detector import Detector
from dicomnode.analyses.masses.analysis import MassAnalysis
from dicomnode.findings import NamedPoint
from dicomnode.training.data.cases import Case
from dicomnode.training.data.labelled_image import LabelledImage, Lesion, images
from dicomnode.training.metrics.detections import Detect, collect
from dicomnode.training.metrics.froc import Detection


@dataclass(frozen=True)
class Search:
    analysis: Analysis
    model: str
    sure: Callable[[Sequence[Case]], list[Case]]  # the rows that it can be judged on
    truth_of: Callable[[LabelledImage], list[Lesion]]
    unmarked_share: float  # of normal exams, at the default point
    false_marks: dict[NamedPoint, float]  # an image, at the other points

    def detect(self, detector: Detector) -> Detect:
        return partial(detector.detect, only=self.analysis.name)

    def detections(
        self, detector: Detector, cases: Sequence[Case], description: str = "Detecting", detect: Detect | None = None
    ) -> list[Detection]:
        labelled = images(self.sure(cases), detector.models.coarsest_input_mm, description)
        return collect(detect or self.detect(detector), labelled, self.analysis.name, self.truth_of)


def _sure_of_masses(cases: Sequence[Case]) -> list[Case]:
    return [case for case in cases if case.finding != "unsure"]


# The product of the two shares is a little over one half.
MASSES = Search(
    MassAnalysis(),
    "lesion",
    _sure_of_masses,
    LabelledImage.lesions,
    0.6,
    {"specific": 0.25, "balanced": 0.5, "candidates": 8},
)
CLUSTERS = Search(
    CalcificationAnalysis(),
    "calcifications",
    Case.for_clusters,
    LabelledImage.clusters,
    0.92,
    {"specific": 0.1, "balanced": 0.2, "candidates": 8},
)
