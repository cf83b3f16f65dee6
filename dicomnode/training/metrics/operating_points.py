"""Where each operating point's threshold lies, and what it costs and gains."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

from dicomnode.exam.views import STANDARD_VIEWS
from dicomnode.findings import NAMED_POINTS, Grading, NamedPoint
from dicomnode.training.metrics.detections import by_exam
from dicomnode.training.metrics.estimates import Cell, bootstrap, mean
from dicomnode.training.metrics.froc import Detection, Froc

FEWEST_IMAGES = 60  # for a threshold. On fewer, one false mark more or less moves it far


def thresholds(
    detections: Sequence[Detection], unmarked_share: float, false_marks: Mapping[NamedPoint, float]
) -> dict[NamedPoint, float]:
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


def at_threshold(detections: Sequence[Detection], threshold: float) -> list[float]:
    """Sensitivity by lesion and by exam, false marks an image, and the share of wholly normal exams with no mark."""
    unmarked = [
        all(candidate.certainty <= threshold for each in exam for candidate in each.candidates)
        for exam in by_exam(detections).values()
        if exam[0].case.is_of_normal_exam
    ]
    curve = Froc(detections)
    sensitivities = [each.sensitivity_above(threshold) for each in (curve, Froc(detections, "exam"))]
    return [*sensitivities, curve.false_marks_above(threshold), mean(unmarked)]


def change_rows(detections: Sequence[Detection], old: Grading, new: Grading) -> list[dict[str, Cell]]:
    """What new thresholds do on the images that set them."""
    counted = Froc(detections).counted
    rows: list[dict[str, Cell]] = []
    for point in NAMED_POINTS:
        rows.append({"point": point, "images": len(counted), "exams": len(by_exam(counted))})
        for age, threshold in (("old", old.threshold(point)), ("new", new.threshold(point))):
            *_, rate, unmarked = bootstrap(counted, partial(at_threshold, threshold=threshold))
            rows[-1] |= {f"{age} threshold": threshold, f"{age} false marks an image": rate}
            rows[-1] |= {f"{age} normal exams with no mark": unmarked}
    return rows


def operating_rows(sources: dict[str, list[Detection]], grading: Grading) -> list[dict[str, Cell]]:
    rows: list[dict[str, Cell]] = []
    names = ("sensitivity", "exams with a lesion hit", "false marks an image", "normal exams with no mark")
    for source, detections in sources.items():
        for point in NAMED_POINTS:
            estimates = bootstrap(detections, partial(at_threshold, threshold=grading.threshold(point)))
            rows.append({"source": source, "point": point, **dict(zip(names, estimates, strict=True))})
    return rows
