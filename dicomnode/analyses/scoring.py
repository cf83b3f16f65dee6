"""From raw peaks to certainties."""

from scipy.special import expit

from dicomnode.findings import Finding, Outcome
from dicomnode.inference.certainty import log_odds_of, with_certainties
from dicomnode.inference.settings import Scoring


def score(candidates: list[Finding], scoring: Scoring) -> Outcome:
    """Calibrate one image's raw certainties, and apply the muscle rule."""
    log_odds = scoring.slope * log_odds_of([each.certainty for each in candidates]) + scoring.offset
    certainties = expit(log_odds - [scoring.muscle_penalty * each.over_muscle for each in candidates])
    return Outcome(findings=with_certainties(candidates, certainties), grading=scoring.grading)
