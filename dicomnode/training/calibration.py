"""Fitting a search's certainty, and setting its operating points, on the val split."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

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
from dicomnode.training.metrics.operating_points import FEWEST_IMAGES, thresholds
from dicomnode.training.metrics.reliability import FEWEST_FOR_A_FIT, fit_log_odds
from dicomnode.training.publishing import publish_model
from dicomnode.training.searches import CLUSTERS, MASSES, Search

_ROUNDS = 5
_FEWEST_FOR_AN_OFFSET = 5


class Calibration(NamedTuple):
    networks: list[ModelFiles]  # the search's first, with new scoring, and any that it is calibrated with
    earlier: Scoring
    detections: list[Detection]  # that set the thresholds, with their new certainties

    @property
    def scoring(self) -> Scoring:
        return self.networks[0].settings.scoring


def calibrate_models(
    cases: Sequence[Case], models: Path | None, out: Path, device: str, normals_from: Sequence[str] | None = None
) -> dict[str, Calibration]:
    """Without `models`, it takes those in `out`, or else the shipped ones. A site's other models go along."""
    models = models or (out if any(out.glob("*.safetensors")) else None)
    for source in normals_from or ():
        if not any(case.source == source and case.finding == "none" for case in _val(MASSES, cases)):
            raise UserError(f'the val split has no row of source "{source}" whose finding is "none"')
    if (count := len(_counted(MASSES, cases, normals_from))) < FEWEST_IMAGES:
        raise UserError(f'thresholds need at least {FEWEST_IMAGES} normal images whose split is "val", not {count}')
    done = {MASSES.model: calibrated(MASSES, cases, models, device, normals_from)}
    normals = (case for case in _counted(CLUSTERS, cases, normals_from) if case.finding == "none")
    fine = (case for case in normals if max(load(case).spacing) <= COARSEST_MM)
    if len(list(islice(fine, FEWEST_IMAGES))) == FEWEST_IMAGES:
        done[CLUSTERS.model] = calibrated(CLUSTERS, cases, models, device, normals_from)
    published = {each.settings.task for calibration in done.values() for each in calibration.networks}
    others = (
        {path.stem for path in models.glob("*.safetensors")} if models and models.resolve() != out.resolve() else ()
    )
    along = [[ModelFiles.read(models, task)] for task in others if task not in published]
    for networks in (*(calibration.networks for calibration in done.values()), *along):
        publish_model(networks, out)
    return done


def calibrated_after_training(search: Search, cases: Sequence[Case], draft: Path, device: str) -> list[ModelFiles]:
    """With too few images, the scoring that a fine-tuned model started with is safer than a new one."""
    if (count := len(_counted(search, cases, None))) < FEWEST_IMAGES:
        files = search.analysis.read_models(draft)
        print(f"Sound thresholds need {FEWEST_IMAGES} normal images in val, and it has {count}.")
        if files[search.model].settings.scoring.thresholds:
            print("The model keeps those that it started with. Set its own with `dicomnode calibrate`.")
            return _calibrated_together(files[search.model], files)
        print("Set them again with `dicomnode calibrate` before you rely on the model.")
    return calibrated(search, cases, draft, device).networks


def calibrated(
    search: Search, cases: Sequence[Case], models: Path | None, device: str, normals_from: Sequence[str] | None = None
) -> Calibration:
    val = _val(search, cases)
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
    detections = as_reported([each for each in detections if _is_among(each.case, normals_from)], scoring)
    scoring = scoring.model_copy(
        update={"thresholds": thresholds(detections, search.unmarked_share, search.false_marks)}
    )
    files = search.analysis.read_models(models)
    first = replace(files[search.model], settings=earlier.model_copy(update={"scoring": scoring}))
    return Calibration(_calibrated_together(first, files), earlier.scoring, detections)


def _calibrated_together(first: ModelFiles, files: dict[str, ModelFiles]) -> list[ModelFiles]:
    return [first, *filter(None, [files.get("second-look")])]


def _counted(search: Search, cases: Sequence[Case], sources: Sequence[str] | None) -> list[Case]:
    """The rows on which false marks count: the normal ones or, if there is none, all."""
    own = [case for case in _val(search, cases) if _is_among(case, sources)]
    return [case for case in own if case.finding == "none"] or own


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
