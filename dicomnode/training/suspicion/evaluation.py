"""The figures of `dicomnode evaluate suspicion`: malignant against benign masses, and the breast score."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dicomnode.analyses.detector import Detector
from dicomnode.errors import UserError
from dicomnode.exam.scores import scores
from dicomnode.findings import DEFAULT_POINT
from dicomnode.training.data.cases import Case
from dicomnode.training.data.labelled_image import images
from dicomnode.training.metrics.detections import by_exam, collect, exam_of
from dicomnode.training.metrics.estimates import Cell, Tables, area_under_roc, bootstrap, by_source, mean
from dicomnode.training.metrics.froc import Detection
from dicomnode.training.searches import MASSES


@dataclass(frozen=True)
class Judged:
    case: Case
    is_positive: bool
    values: tuple[float, ...]


def evaluate(detector: Detector, cases: Sequence[Case]) -> Tables:
    if not any(case.malignant_labels is not None or case.birads for case in cases):
        raise UserError("no row of this split and source has a birads, or a lesion in lesions.csv")
    labelled = images(cases, detector.models.coarsest_input_mm, "Detecting")
    detections = collect(detector.detect, labelled, MASSES.analysis.name, MASSES.truth_of)
    return {
        "Malignant against benign, among the masses that are hit and judged": _rows(
            _masses(detections), "masses", ("AUC of suspicion", "AUC of certainty", "AUC of their product")
        ),
        "The breast score: BI-RADS 4 to 6 against 1 and 2": _rows(_breasts(detections), "breasts", ("AUC",)),
        "Normal exams with no mark of any kind, at the default": _normal_rows(detections),
    }


def _masses(detections: list[Detection]) -> list[Judged]:
    return [
        Judged(each.case, lesion.malignant, (hit.suspicion, hit.certainty, hit.suspicion * hit.certainty))
        for each in detections
        for lesion in each.lesions
        if lesion.malignant is not None and (hit := each.best_hit(lesion)) and hit.suspicion is not None
    ]


def _breasts(detections: list[Detection]) -> list[Judged]:
    judged = []
    for own in by_exam(detections).values():
        found, rated = scores(exam_of(own)).breasts, defaultdict(list)
        for case in (each.case for each in own if each.case.birads and each.case.laterality):
            rated[str(case.laterality)].append(case.assessment)
        for side, assessments in rated.items():
            if max(assessments) not in (0, 3) and (score := found[side]) is not None:
                judged.append(Judged(own[0].case, max(assessments) >= 4, (score,)))
    return judged


def _rows(items: list[Judged], noun: str, names: Sequence[str]) -> list[dict[str, Cell]]:
    def areas(sample: Sequence[Judged]) -> list[float]:
        columns = zip(*(each.values for each in sample), strict=True)
        return [area_under_roc(column, [each.is_positive for each in sample]) for column in columns]

    rows: list[dict[str, Cell]] = []
    for source, own in by_source(items).items():
        label: dict[str, Cell] = {"source": source, noun: len(own), "positive": sum(each.is_positive for each in own)}
        rows.append(label | dict(zip(names, bootstrap(own, areas), strict=True)))
    return rows


def _normal_rows(detections: list[Detection]) -> list[dict[str, Cell]]:
    exams = [
        Judged(own[0].case, False, (not replace(exam_of(own), operating_point=DEFAULT_POINT).marks(),))
        for own in by_exam(detections).values()
        if own[0].case.is_of_normal_exam
    ]
    return [
        {
            "source": source,
            "exams": len(own),
            "share": bootstrap(own, lambda sample: [mean([each.values[0] for each in sample])])[0],
        }
        for source, own in by_source(exams).items()
    ]
