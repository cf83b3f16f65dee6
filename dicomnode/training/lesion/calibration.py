"""Fitting certainty, and setting the operating points, on the val split."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dicomnode.analyses.detector import Detector
from dicomnode.analyses.masses.analysis import MassAnalysis
from dicomnode.analyses.masses.scoring import score
from dicomnode.errors import UserError
from dicomnode.findings import OperatingPoint
from dicomnode.inference.certainty import log_odds_of
from dicomnode.inference.model_files import ModelFiles
from dicomnode.inference.settings import Scoring
from dicomnode.training.data.cases import Case
from dicomnode.training.data.labelled_image import images
from dicomnode.training.metrics.detections import collect, with_other_views
from dicomnode.training.metrics.froc import Detection
from dicomnode.training.metrics.operating_points import thresholds
from dicomnode.training.metrics.reliability import fit_log_odds
from dicomnode.training.publishing import publish_model

_FEWEST_FOR_A_FIT = 20  # true candidates, and false ones
_ROUNDS = 5
_UNMARKED_SHARE = 0.6  # of normal exams: a few normals set it, so it leaves a margin over one half
_FALSE_MARKS_PER_IMAGE: dict[OperatingPoint, float] = {"specific": 0.25, "balanced": 0.5, "candidates": 8.0}


def calibrate_model(
    cases: Sequence[Case], models: Path | None, out: Path, device: str, normals_from: Sequence[str] | None = None
) -> Scoring:
    """Without `models`, it takes the lesion model in `out` if there is one. A site's other models go along."""
    models = models or (out if (out / "lesion.json").exists() else None)
    networks = calibrated(cases, models, device, normals_from)
    publish_model(networks, out)
    if models and not models.samefile(out):
        others = {path.stem for path in models.glob("*.safetensors")} - {"lesion", "second-look"}
        for task in sorted(others):
            publish_model([ModelFiles.read(models, task)], out)
    return networks[0].settings.scoring


def calibrated(
    cases: Sequence[Case], models: Path | None, device: str, normals_from: Sequence[str] | None = None
) -> list[ModelFiles]:
    """The lesion model's networks, with new scoring."""
    val = [case for case in cases if case.split == "val" and case.finding != "unsure"]
    for source in normals_from or ():
        if not any(case.source == source and case.finding == "none" for case in val):
            raise UserError(f'the val split has no row of source "{source}" whose finding is "none"')
    if not val:
        raise UserError('calibration needs rows whose split is "val" and whose finding is "none" or "lesion"')
    detector = Detector(models, device, is_for_calibration=True)
    earlier = detector.models.settings["lesion"]
    raw = earlier.scoring.model_copy(update={"slope": 1, "offset": 0, "muscle_penalty": 0, "pairing_weight": 0})
    detector.predictors["lesion"] = replace(
        detector.predictors["lesion"], settings=earlier.model_copy(update={"scoring": raw})
    )
    detections = collect(detector.detect, images(val, detector.models.coarsest_input_mm, "Calibrating"))
    scoring = fit_certainty(detections, earlier.scoring)
    scoring = set_thresholds(
        [each for each in detections if each.case.source in (normals_from or [each.case.source])], scoring
    )
    files = MassAnalysis().read_models(models)
    first = replace(files["lesion"], settings=earlier.model_copy(update={"scoring": scoring}))
    return [first, *filter(None, [files.get("second-look")])]


def fit_certainty(detections: Sequence[Detection], scoring: Scoring) -> Scoring:
    """The slope and offset under which the final certainty, after the muscle and the other view, is most often right.

    Too few examples leave the scale as it is.
    """
    truths = [
        (index, mark.centre, float(log_odds_of([mark.certainty])[0]), mark in detection.true_marks)
        for index, detection in enumerate(detections)
        for mark in (*detection.true_marks, *detection.false_marks)
    ]
    heights, is_true = (np.array([truth[column] for truth in truths]) for column in (2, 3))
    if min(is_true.sum(), len(is_true) - is_true.sum()) < _FEWEST_FOR_A_FIT:
        return scoring
    # The other view's support depends on the scale, so the two are settled in turn.
    for _ in range(_ROUNDS):
        final = [{mark.centre: mark.certainty for mark in each.candidates} for each in as_reported(detections, scoring)]
        log_odds = log_odds_of([final[index][centre] for index, centre, *_ in truths])
        slope, offset = fit_log_odds(heights, is_true, added=log_odds - scoring.slope * heights - scoring.offset)
        if slope > 0:
            scoring = scoring.model_copy(update={"slope": slope, "offset": offset})
    return scoring


def set_thresholds(detections: Sequence[Detection], scoring: Scoring) -> Scoring:
    levels = thresholds(as_reported(detections, scoring), _UNMARKED_SHARE, _FALSE_MARKS_PER_IMAGE)
    return scoring.model_copy(update={"thresholds": levels})


def as_reported(raw: Sequence[Detection], scoring: Scoring) -> list[Detection]:
    return with_other_views(
        [
            replace(
                each, view=replace(each.view, outcomes=each.view.outcomes | {"masses": score(each.candidates, scoring)})
            )
            for each in raw
            if each.view
        ]
    )
