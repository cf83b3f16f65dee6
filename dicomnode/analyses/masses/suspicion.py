"""A network's opinion of whether the strongest candidates, if they are masses, look malignant."""

import numpy as np
from scipy.special import expit

from dicomnode.analyses.masses.candidates import strongest
from dicomnode.findings import Finding
from dicomnode.imaging.close_ups import Framing, levelled_close_up
from dicomnode.imaging.preprocessing import Breast
from dicomnode.inference.predictor import Predictor

FRAMING = Framing(diameters=2.2, least_mm=32.0, most_mm=140.0)


def opinions(close_ups: np.ndarray, predictor: Predictor) -> np.ndarray:
    """Raw log odds."""
    return predictor.coarse_logits(close_ups).mean(axis=(1, 2, 3))


def with_suspicion(candidates: list[Finding], fine: Breast, predictor: Predictor) -> list[Finding]:
    if not (strong := strongest(candidates)):
        return candidates
    close_ups = np.stack([levelled_close_up(fine.pixels, fine.mask, FRAMING.view_of(fine, each)) for each in strong])
    scoring = predictor.settings.scoring
    suspicions = expit(scoring.slope * opinions(close_ups, predictor) + scoring.offset).tolist()
    judged = [each.model_copy(update={"suspicion": own}) for each, own in zip(strong, suspicions, strict=True)]
    return judged + candidates[len(strong) :]
