from dicomnode.analyses.scoring import score
from dicomnode.inference.settings import Scoring
from tests.harness.views import THRESHOLDS, candidate


def test_only_a_strong_candidate_survives_on_the_muscle():
    found = [candidate(0.95, over_muscle=True), candidate(0.55, over_muscle=True), candidate(0.5)]
    scored = score(found, Scoring(muscle_penalty=1.0, thresholds=THRESHOLDS))
    assert [(each.over_muscle, scored.grading.strictest_point(each.certainty)) for each in scored.findings] == [
        (True, "screening"),
        (False, "balanced"),
        (True, "candidates"),
    ]
