"""From raw peaks to certainties and operating points."""

import numpy as np
from scipy.special import expit, logit

from dicomnode.exam.pairing import mismatch
from dicomnode.findings import FALSE_MARKS_PER_IMAGE, Candidate, Findings, OperatingPoint, PairingRule
from dicomnode.inference.settings import Scoring


def score(findings: Findings, scoring: Scoring) -> Findings:
    """Calibrate one image's raw certainties, and apply the muscle rule."""
    candidates = findings.candidates
    log_odds = scoring.slope * log_odds_of([each.certainty for each in candidates]) + scoring.offset
    certainties = expit(log_odds - [scoring.muscle_penalty * each.over_muscle for each in candidates]).tolist()
    alone = [
        each.model_copy(update={"certainty_alone": new}) for each, new in zip(candidates, certainties, strict=True)
    ]
    rule = PairingRule(
        weight=scoring.pairing_weight, neutral_support=scoring.neutral_support, thresholds=scoring.thresholds
    )
    return findings.model_copy(
        update={"candidates": _graded(alone, certainties, rule.thresholds), "pairing_rule": rule}
    )


def with_other_view(findings: Findings, other: Findings | None, is_mlo: bool) -> Findings:
    """A candidate gains from a match in the other view, and loses a little without one. Repeating changes nothing."""
    if not (rule := findings.pairing_rule):
        return findings
    certainties = _certainties_alone(findings)
    if other and rule.weight:
        mismatches = mismatch(other, findings).T if is_mlo else mismatch(findings, other)
        support = (np.exp(-(mismatches**2)) * _certainties_alone(other)).max(axis=1, initial=0)
        certainties = expit(log_odds_of(certainties) + rule.weight * (support - rule.neutral_support)).tolist()
    return findings.model_copy(update={"candidates": _graded(findings.candidates, certainties, rule.thresholds)})


def log_odds_of(certainties: list[float]) -> np.ndarray:
    return logit(np.clip(certainties, 1e-7, 1 - 1e-7))


def _certainties_alone(findings: Findings) -> list[float]:
    return [each.certainty_alone or each.certainty for each in findings.candidates]


def _graded(
    candidates: list[Candidate], certainties: list[float], thresholds: dict[OperatingPoint, float]
) -> list[Candidate]:
    graded = []
    for candidate, certainty in zip(candidates, certainties, strict=True):
        reached = (point for point in FALSE_MARKS_PER_IMAGE if certainty > thresholds.get(point, 1.0))
        graded.append(candidate.model_copy(update={"certainty": certainty, "strictest_point": next(reached, None)}))
    return sorted(graded, key=lambda candidate: -candidate.certainty)
