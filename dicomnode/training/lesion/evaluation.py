"""The figures of `dicomnode evaluate lesion`."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import expit, logit

from dicomnode.analyses.detector import Detector
from dicomnode.errors import UserError
from dicomnode.findings import DEFAULT_POINT
from dicomnode.inference.settings import Scoring
from dicomnode.training.data.cases import Case
from dicomnode.training.lesion import paper_candidates
from dicomnode.training.metrics import plots, stress
from dicomnode.training.metrics.detections import exam_of
from dicomnode.training.metrics.estimates import Cell, Tables, bootstrap, by_source, mean
from dicomnode.training.metrics.froc import RATES, Basis, Detection, Froc, OutlineFit, hits, pooled_sensitivity
from dicomnode.training.metrics.operating_points import at_threshold, operating_rows
from dicomnode.training.metrics.reliability import Band, reliability
from dicomnode.training.searches import MASSES

Rows = list[dict[str, Cell]]
_BASES: dict[str, Basis] = {"Lesions pooled": "lesion", "Image-based": "image", "Exam-based": "exam"}
_SIZES_MM = {"all": (0, math.inf), "under 12 mm": (0, 12), "12 to 20 mm": (12, 20), "20 mm or more": (20, math.inf)}


def evaluate(detector: Detector, cases: Sequence[Case], out: Path, paper_rule: bool, with_stress: bool) -> Tables:
    if not (cases := MASSES.sure(cases)):
        raise UserError('no row of this split and source has the finding "lesion" or "none"')
    detect = partial(paper_candidates.detect, detector) if paper_rule else MASSES.detect(detector)
    run = partial(MASSES.detections, detector, cases)
    detections, scoring = run(detect=detect), detector.models.settings["lesion"].scoring
    sources = by_source(detections)
    with_lesions = {source: own for source, own in sources.items() if any(each.lesions for each in own)}
    tables = {
        f"{title}: sensitivity at false marks an image": _froc_rows(with_lesions, basis)
        for title, basis in _BASES.items()
    }
    tables["Outlines of the lesions that are hit at 1 false mark an image"] = _outline_rows(with_lesions)
    if not paper_rule:
        tables["Operating points"] = operating_rows(sources, scoring.grading)
        tables["Reliability of certainty"] = _reliability_rows(bands := reliability(detections))
        plots.plot_reliability(bands, out / "reliability.png")
        tables["The pectoral mask, on MLO views at the balanced point"] = _muscle_rows(detections, scoring)
        tables["Pairs of CC and MLO marks at the balanced point"] = _pair_rows(sources)
    if with_stress:
        changed = {name: run(name, partial(stress.detect_changed, detect, name)) for name in stress.CHANGES}
        tables["Other contrast, sharpness and noise"] = _stress_rows({"unchanged": detections} | changed, scoring)
    if with_lesions:
        curves = {
            title: {name: Froc(own, basis) for name, own in with_lesions.items()} for title, basis in _BASES.items()
        }
        plots.plot_froc(curves, out / "froc.png")
    plots.draw_worst_cases(detections, out)
    return tables


def _froc_rows(sources: dict[str, list[Detection]], basis: Basis) -> Rows:
    def sensitivities(detections: Sequence[Detection], malignant_only: bool) -> list[float]:
        return list(map(Froc(detections, basis, malignant_only).sensitivity, RATES))

    rows: Rows = []
    for source, detections in sources.items():
        for malignant_only in (False, True):
            if count := round(Froc(detections, basis, malignant_only).weights.sum()):
                estimates = bootstrap(detections, partial(sensitivities, malignant_only=malignant_only))
                label: dict[str, Cell] = {"source": source + ", malignant" * malignant_only, f"{basis}s": count}
                rows.append(label | {f"{rate:g}": each for rate, each in zip(RATES, estimates, strict=True)})
    return rows


def _outline_rows(sources: dict[str, list[Detection]]) -> Rows:
    def fits(detections: Sequence[Detection], threshold: float, sizes: tuple[float, float]) -> list[OutlineFit]:
        return [
            detection.fits[lesion.label, hit.centre]
            for detection in detections
            for lesion in detection.lesions
            if detection.fits and sizes[0] <= lesion.diameter_mm < sizes[1]
            if (hit := detection.best_hit(lesion)) and hit.certainty > threshold
        ]

    def figures(detections: Sequence[Detection], threshold: float, sizes: tuple[float, float]) -> list[float]:
        dices, errors = np.reshape(fits(detections, threshold, sizes), (-1, 2)).T
        return [mean(each.tolist()) for each in (dices, np.abs(errors), errors)]

    rows: Rows = []
    names = ("Dice", "long axis: mean error in mm", "its bias")
    for source, detections in sources.items():
        threshold = Froc(detections).threshold(1)
        for size, sizes in _SIZES_MM.items():
            if count := len(fits(detections, threshold, sizes)):
                estimates = bootstrap(detections, partial(figures, threshold=threshold, sizes=sizes))
                label: dict[str, Cell] = {"source": source, "diameter": size, "lesions": count}
                rows.append(label | dict(zip(names, estimates, strict=True)))
    return rows


def _reliability_rows(bands: list[Band]) -> Rows:
    return [dict(zip(("certainty", "candidates", "its mean", "share true"), band, strict=True)) for band in bands]


def _muscle_rows(detections: list[Detection], scoring: Scoring) -> Rows:
    if not (views := [detection for detection in detections if detection.view and detection.view.anatomy.muscle]):
        return []
    rows: Rows = []
    rules = {"no mask": 0.0, "the model's penalty": scoring.muscle_penalty, "every mark on it removed": math.inf}
    for rule, penalty in rules.items():
        changed = [with_muscle_penalty(detection, penalty - scoring.muscle_penalty) for detection in views]
        threshold = scoring.grading.threshold("balanced")
        rows.append(
            {
                "rule": rule,
                "images": len(changed),
                "lesions": sum(len(each.lesions) for each in changed),
                "lesions hit": sum(score > threshold for each in changed for score in each.lesion_scores),
                "false marks": sum(mark.certainty > threshold for each in changed for mark in each.false_marks),
            }
        )
    return rows


def with_muscle_penalty(detection: Detection, penalty: float) -> Detection:
    candidates = [
        each.model_copy(update={"certainty": float(expit(logit(each.certainty) - penalty))})
        if each.over_muscle
        else each
        for each in detection.candidates
    ]
    return replace(detection, candidates=sorted(candidates, key=lambda each: -each.certainty))


def _pair_rows(sources: dict[str, list[Detection]]) -> Rows:
    """Over breasts with one lesion in each view, which must then be the same one."""
    rows: Rows = []
    for source, detections in sources.items():
        breasts: dict[tuple[object, ...], dict[str, Detection]] = defaultdict(dict)
        for detection in detections:
            if detection.case.laterality and len(detection.lesions) == 1:
                breasts[detection.case.patient, detection.case.exam, detection.case.laterality][detection.case.view] = (
                    detection
                )
        marked_in_both = made = right = 0
        for views in ([breast["CC"], breast["MLO"]] for breast in breasts.values() if {"CC", "MLO"} <= set(breast)):
            truth = {each.view: each.lesions[0] for each in views}
            is_true = {mark: hits(mark.finding.centre, truth[mark.view]) for mark in exam_of(views).marks()}
            pairs = {
                mark.number: [is_true[each] for each in mark.lesion] for mark in is_true if len(mark.lesion) == 2
            }.values()
            marked_in_both += len({mark.view for mark in is_true if is_true[mark]}) == 2
            right += any(map(all, pairs))
            made += sum(one != other for one, other in pairs)
        if marked_in_both:
            counts = {"lesions marked in both views": marked_in_both, "paired": right, "paired with a false mark": made}
            rows.append({"source": source, **counts})
    return rows


def _stress_rows(runs: dict[str, list[Detection]], scoring: Scoring) -> Rows:
    def summary(detections: Sequence[Detection]) -> list[float]:
        sensitivity, _, false_marks, _ = at_threshold(detections, scoring.grading.threshold(DEFAULT_POINT))
        return [pooled_sensitivity(detections, lambda curve: curve.sensitivity(0.5)), sensitivity, false_marks]

    names = ("sensitivity at 0.5", "sensitivity at the default", "its false marks an image")
    return [{"change": name, **dict(zip(names, bootstrap(run, summary), strict=True))} for name, run in runs.items()]
