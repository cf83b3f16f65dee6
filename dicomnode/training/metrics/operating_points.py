"""Where each operating point's threshold lies, given the final certainties of the false marks."""

import math
from collections.abc import Mapping, Sequence

from dicomnode.exam.views import STANDARD_VIEWS
from dicomnode.findings import OperatingPoint
from dicomnode.training.metrics.detections import by_exam
from dicomnode.training.metrics.froc import Detection, Froc


def thresholds(
    detections: Sequence[Detection], unmarked_share: float, false_marks: Mapping[OperatingPoint, float]
) -> dict[OperatingPoint, float]:
    """`screening` leaves that share of normal exams unmarked, and each other point gives its false marks an image."""
    curve = Froc(detections)
    levels = {point: curve.threshold(rate) for point, rate in false_marks.items()}
    screening = max(sparing_threshold(curve.counted, unmarked_share), *levels.values())
    # Rounded up, so that the false mark which sets a threshold stays below it in any precision.
    return {point: math.ceil(level * 1e4) / 1e4 for point, level in [("screening", screening), *levels.items()]}


def sparing_threshold(normals: Sequence[Detection], share: float) -> float:
    """For four-view exams. Every normal view counts: half an exam must be spared the root of that share."""
    exams = by_exam(normals).values()
    worst = [max((mark.certainty for view in exam for mark in view.false_marks), default=0.0) for exam in exams]
    spared = math.ceil(sum(share ** (len(exam) / len(STANDARD_VIEWS)) for exam in exams) - 1e-9)
    return sorted(worst)[spared - 1]
