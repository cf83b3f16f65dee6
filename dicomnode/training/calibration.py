"""Fitting a search's certainty, and setting its operating points, on the val split."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dicomnode.analyses.calcifications.analysis import COARSEST_MM
from dicomnode.analyses.detector import Detector
from dicomnode.analyses.scoring import score
from dicomnode.errors import UserError
from dicomnode.inference.certainty import log_odds_of
from dicomnode.inference.model_files import ModelFiles
from dicomnode.inference.settings import Scoring
from dicomnode.training.data.cases import Case
from dicomnode.training.data.labelled_image import load
from dicomnode.training.metrics.detections import with_other_views
from dicomnode.training.metrics.froc import Detection
from dicomnode.training.metrics.operating_points import thresholds
from dicomnode.training.metrics.reliability import FEWEST_FOR_A_FIT, fit_log_odds
from dicomnode.training.publishing import publish_model
from dicomnode.training.searches import CLUSTERS, MASSES, Search

_ROUNDS = 5
_FEWEST_FOR_AN_OFFSET = 5


def calibrate_models(
    cases: Sequence[Case], models: Path | None, out: Path, device: str, normals_from: Sequence[str] | None = None
) -> dict[str, Scoring]:
    """Without `models`, it takes those in `out`, or else the shipped ones. A site's other models go along."""
    models = models or (out if any(out.glob("*.safetensors")) else None)
    done = {MASSES.model: calibrated(MASSES, cases, models, device, normals_from)}
    normals = (case for case in _val(CLUSTERS, cases) if case.finding == "none" and _is_among(case, normals_from))
    if any(max(load(case).spacing) <= COARSEST_MM for case in normals):
        done[CLUSTERS.model] = calibrated(CLUSTERS, cases, models, device, normals_from)
    published = {each.settings.task for networks in done.values() for each in networks}
    others = (
        {path.stem for path in models.glob("*.safetensors")} if models and models.resolve() != out.resolve() else ()
    )
    for networks in (*done.values(), *([ModelFiles.read(models, task)] for task in others if task not in published)):
        publish_model(networks, out)
    return {model: networks[0].settings.scoring for model, networks in done.items()}


def calibrated(
    search: Search, cases: Sequence[Case], models: Path | None, device: str, normals_from: Sequence[str] | None = None
) -> list[ModelFiles]:
    """The search's first network with new scoring, and any that it is calibrated with."""
    val = _val(search, cases)
    for source in normals_from or ():
        if search is MASSES and not any(case.source == source and case.finding == "none" for case in val):
            raise UserError(f'the val split has no row of source "{source}" whose finding is "none"')
    detector = Detector(models, device, is_for_calibration=True)
    earlier = detector.models.settings[search.model]
    raw = earlier.scoring.model_copy(update={"slope": 1, "offset": 0, "muscle_penalty": 0, "pairing_weight": 0})
    detector.predictors[search.model] = replace(
        detector.predictors[search.model], settings=earlier.model_copy(update={"scoring": raw})
    )
    if not (detections := search.detections(detector, val, "Calibrating")):
        raise UserError(
            f'calibration needs rows whose split is "val" and that are sure about {search.analysis.subject}'
        )
    scoring = fit_certainty(detections, earlier.scoring)
    scoring = set_thresholds(search, [each for each in detections if _is_among(each.case, normals_from)], scoring)
    files = search.analysis.read_models(models)
    first = replace(files[search.model], settings=earlier.model_copy(update={"scoring": scoring}))
    return [first, *filter(None, [files.get("second-look")])]


def _val(search: Search, cases: Sequence[Case]) -> list[Case]:
    return [case for case in search.sure(cases) if case.split == "val"]


def _is_among(case: Case, sources: Sequence[str] | None) -> bool:
    return not sources or case.source in sources


def fit_certainty(detections: Sequence[Detection], scoring: Scoring) -> Scoring:
    """The slope and offset under which the final certainty, after the muscle and the other view, is most often right.

    Few examples set only the offset, and very few leave the scale as it is.
    """
    truths = [
        (index, mark.centre, float(log_odds_of([mark.certainty])[0]), mark in detection.true_marks)
        for index, detection in enumerate(detections)
        for mark in (*detection.true_marks, *detection.false_marks)
    ]
    heights, is_true = (np.array([truth[column] for truth in truths]) for column in (2, 3))
    if (fewest := min(is_true.sum(), len(is_true) - is_true.sum())) < _FEWEST_FOR_AN_OFFSET:
        return scoring
    # The other view's support depends on the scale, so the two are settled in turn.
    for _ in range(_ROUNDS):
        final = [{mark.centre: mark.certainty for mark in each.candidates} for each in as_reported(detections, scoring)]
        log_odds = log_odds_of([final[index][centre] for index, centre, *_ in truths])
        added = log_odds - scoring.slope * heights - scoring.offset
        slope, offset = fit_log_odds(heights, is_true, added, scoring.slope if fewest < FEWEST_FOR_A_FIT else None)
        if slope > 0:
            scoring = scoring.model_copy(update={"slope": slope, "offset": offset})
    return scoring


def set_thresholds(search: Search, detections: Sequence[Detection], scoring: Scoring) -> Scoring:
    levels = thresholds(as_reported(detections, scoring), search.unmarked_share, search.false_marks)
    return scoring.model_copy(update={"thresholds": levels})


def as_reported(raw: Sequence[Detection], scoring: Scoring) -> list[Detection]:
    return with_other_views(
        [
            replace(
                each,
                view=replace(each.view, outcomes=each.view.outcomes | {each.analysis: score(each.candidates, scoring)}),
            )
            for each in raw
            if each.view
        ]
    )
