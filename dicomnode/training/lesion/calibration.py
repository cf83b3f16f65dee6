"""Fitting certainty, and setting the operating points, on the val split."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from dicomnode.analyses.detector import Detector
from dicomnode.analyses.masses.analysis import MassAnalysis
from dicomnode.analyses.masses.scoring import score
from dicomnode.errors import UserError
from dicomnode.findings import FALSE_MARKS_PER_IMAGE
from dicomnode.inference.certainty import log_odds_of
from dicomnode.inference.model_files import ModelFiles
from dicomnode.inference.settings import Scoring
from dicomnode.training.data.cases import Case
from dicomnode.training.metrics.detections import collect, with_other_views
from dicomnode.training.metrics.froc import Detection, Froc
from dicomnode.training.publishing import publish_model

_FEWEST_FOR_A_FIT = 20  # true candidates, and false ones


def calibrate_model(
    cases: Sequence[Case], models: Path | None, out: Path, device: str, normals_from: Sequence[str] | None = None
) -> Scoring:
    """Without `models`, it takes the lesion model in `out` if there is one. A site's pectoral model goes along."""
    models = models or (out if (out / "lesion.json").exists() else None)
    networks = calibrated(cases, models, device, normals_from)
    publish_model(networks, out)
    if models and (models / "pectoral.json").exists() and not models.samefile(out):
        publish_model([ModelFiles.read(models, "pectoral")], out)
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
    detections = collect(detector.detect, val, "Calibrating")
    scoring = fit_certainty(detections, earlier.scoring)
    scoring = set_thresholds(
        [each for each in detections if each.case.source in (normals_from or [each.case.source])], scoring
    )
    first, *others = MassAnalysis().read_models(models).values()
    return [replace(first, settings=earlier.model_copy(update={"scoring": scoring})), *others]


def fit_certainty(detections: Sequence[Detection], scoring: Scoring) -> Scoring:
    """Logistic regression of "hits a lesion" on the peak's height. Too few examples leave the scale as it is."""
    marks = [(mark, mark not in detection.false_marks) for detection in detections for mark in detection.candidates]
    is_true = np.array([hit for _, hit in marks], bool)
    if min(is_true.sum(), (~is_true).sum()) < _FEWEST_FOR_A_FIT:
        return scoring
    heights = log_odds_of([mark.certainty for mark, _ in marks])[:, None]
    fit = LogisticRegression(C=100).fit(heights, is_true)
    slope, offset = round(float(fit.coef_[0, 0]), 4), round(float(fit.intercept_[0]), 4)
    return scoring.model_copy(update={"slope": slope, "offset": offset}) if slope > 0 else scoring


def set_thresholds(detections: Sequence[Detection], scoring: Scoring) -> Scoring:
    scored = [
        replace(
            each, view=replace(each.view, outcomes=each.view.outcomes | {"masses": score(each.candidates, scoring)})
        )
        for each in detections
        if each.view
    ]
    curve = Froc(with_other_views(scored))
    # Rounded up, so that the false mark which sets a threshold stays below it in any precision.
    thresholds = {
        point: float(np.ceil(curve.threshold(rate) * 1e4) / 1e4) for point, rate in FALSE_MARKS_PER_IMAGE.items()
    }
    return scoring.model_copy(update={"thresholds": thresholds})
