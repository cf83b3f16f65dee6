"""A third network's tight outlines of the strongest candidates, drawn at a finer spacing than the search needs."""

import numpy as np
from scipy.special import expit

from dicomnode.analyses.masses.candidates import strongest
from dicomnode.findings import Finding
from dicomnode.imaging.close_ups import SIDE, Framing, close_up, levelled_close_up, middle_region, redrawn
from dicomnode.imaging.preprocessing import Breast
from dicomnode.inference.predictor import Predictor

FRAMING = Framing(diameters=2.0, least_mm=SIDE * 0.2, most_mm=160.0)


def outline_finely(candidates: list[Finding], fine: Breast, predictor: Predictor) -> list[Finding]:
    """Candidates come strongest first, and keep their certainty."""
    if not (views := [FRAMING.view_of(fine, each) for each in strongest(candidates)]):
        return candidates
    logits = predictor.logits_of_batch(np.stack([levelled_close_up(fine.pixels, fine.mask, view) for view in views]))
    insides = expit(logits[:, 0]) * [close_up(fine.mask, view, 0) for view in views]
    strong = zip(candidates, insides, views, strict=False)
    return [redrawn(each, middle_region(inside), view, fine) for each, inside, view in strong] + candidates[
        len(views) :
    ]
