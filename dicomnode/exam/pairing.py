"""How well findings in two views of one breast fit together, and what that does to their certainty."""

import math
from collections.abc import Iterable

import numpy as np
from scipy.special import expit

from dicomnode.exam.views import View
from dicomnode.findings import Finding, Point
from dicomnode.inference.certainty import log_odds_of, with_certainties

# Compression moves a lesion, but roughly keeps its distance from the nipple and its size.
_DISTANCE_TOLERANCE_MM = 22.0
_SIZE_TOLERANCE = math.log(2.2)
_TRUSTED_NIPPLE_MM = 10.0


def is_other_view(view: View, other: View) -> bool:
    """The CC and MLO views of one breast."""
    same_breast = bool(view.laterality) and view.laterality == other.laterality
    return same_breast and {view.projection, other.projection} == {"CC", "MLO"}


def is_retake(view: View, other: View) -> bool:
    return view is not other and all(view.position) and view.position == other.position


def weigh(view: View, analysis: str, exam: Iterable[View]) -> list[Finding]:
    """A finding gains from its best match in the breast's other view, and loses a little if it has none."""
    outcome = view.outcomes[analysis]
    others = [other for other in exam if is_other_view(view, other) and other.was_searched_by(analysis)]
    if not others or not outcome.findings or not outcome.grading.pairing_weight:
        return outcome.findings
    support = np.zeros(len(outcome.findings))
    for other in others:
        if not (theirs := other.outcomes[analysis].findings):
            continue
        fits = np.exp(-(mismatch(view, outcome.findings, other, theirs) ** 2)) * [each.certainty for each in theirs]
        support = np.maximum(support, fits.max(axis=1))
    change = outcome.grading.pairing_weight * (support - outcome.grading.neutral_support)
    log_odds = log_odds_of([each.certainty for each in outcome.findings])
    return with_certainties(outcome.findings, expit(log_odds + change))


def mismatch(view: View, findings: list[Finding], other: View, theirs: list[Finding]) -> np.ndarray:
    """For each two findings: 0 for a perfect match, and 1 at the limit of what is taken for one lesion."""
    # A retake keeps the direction from the nipple too, and the other view only the distance.
    with_direction = view.projection == other.projection
    own, others = _features(view, findings, with_direction), _features(other, theirs, with_direction)
    return np.linalg.norm(own[:, None] - others[None], axis=2)


def _nipple(view: View) -> Point:
    """The guess from the breast's shape errs alike in both views, so it pairs better than a doubtful find."""
    guess = view.guessed_nipple
    found = view.anatomy.nipple or guess
    return found if math.dist(found, guess) < _TRUSTED_NIPPLE_MM else guess


def _features(view: View, findings: list[Finding], with_direction: bool) -> np.ndarray:
    offsets = np.reshape([each.centre for each in findings], (-1, 2)) - _nipple(view)
    offsets[:, 0] *= 1 if view.anatomy.chest_wall_on_left else -1
    place = offsets if with_direction else np.linalg.norm(offsets, axis=1)
    size = np.log([each.area_mm2 + 1 for each in findings]) / 2
    return np.column_stack([place / _DISTANCE_TOLERANCE_MM, size / _SIZE_TOLERANCE])
