from collections import namedtuple

import numpy as np
import pytest

from dicomnode.analyses.masses.scoring import score, with_other_view
from dicomnode.exam.pairing import other_view, pair
from dicomnode.findings import Candidate, Findings
from dicomnode.inference.settings import Scoring

THRESHOLDS = {"specific": 0.7, "balanced": 0.4, "candidates": 0.0}
PAIRING = Scoring(pairing_weight=2, neutral_support=0.2, thresholds=THRESHOLDS)


def candidate(certainty=0.5, centre=(0, 0), area=100, **more):
    return Candidate(certainty=certainty, centre=centre, outline=[centre], long_axis_mm=10, area_mm2=area, **more)


def view(*candidates):
    """The nipple is at (100, 100)."""
    skin = [(0, 0), (100, 100), (0, 200)]
    return Findings(breast=skin, muscle=None, chest_wall_on_left=True, candidates=list(candidates), model_version="")


def test_only_a_strong_candidate_survives_on_the_muscle():
    found = view(candidate(0.95, over_muscle=True), candidate(0.55, over_muscle=True), candidate(0.5))
    scored = score(found, Scoring(muscle_penalty=1.0, thresholds=THRESHOLDS)).candidates
    assert [(each.over_muscle, each.strictest_point) for each in scored] == [
        (True, "specific"),
        (False, "balanced"),
        (True, "candidates"),
    ]


def test_candidates_pair_by_their_distance_from_the_nipple():
    def at(*centres):
        return view(*(candidate(centre=centre) for centre in centres))

    assert pair(at((80, 100), (30, 100)), at((40, 65), (85, 110))) == [(0, 1), (1, 0)]
    assert pair(at((80, 100)), at((20, 100))) == []
    assert pair(at(), at((20, 100))) == []


def test_the_other_view_lifts_its_match_above_a_stronger_lone_candidate():
    cc = score(view(candidate(0.45, (20, 100)), candidate(0.3, (80, 100))), PAIRING)
    mlo = score(view(candidate(0.9, (82, 108))), PAIRING)
    assert [mark.centre for mark in cc.marks("balanced")] == [(20, 100)]
    assert [mark.centre for mark in with_other_view(cc, mlo, is_mlo=False).marks("balanced")] == [(80, 100)]


def test_a_clear_lesion_that_one_view_alone_shows_keeps_its_mark():
    cc, empty = score(view(candidate(0.9, (20, 100))), PAIRING), score(view(), PAIRING)
    assert with_other_view(cc, empty, is_mlo=False).marks("specific")


@pytest.mark.parametrize("seed", range(20))
def test_the_order_in_which_views_are_rescored_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    cc, mlo = (
        score(view(*(candidate(rng.random(), tuple(rng.uniform(0, 100, 2))) for _ in range(rng.integers(5)))), PAIRING)
        for _ in range(2)
    )
    once = with_other_view(cc, mlo, is_mlo=False)
    again = with_other_view(once, with_other_view(mlo, once, is_mlo=True), is_mlo=False)
    assert [each.certainty for each in again.candidates] == pytest.approx([each.certainty for each in once.candidates])
    assert with_other_view(once, None, is_mlo=False) == cc


def test_findings_stored_by_release_0_1_keep_their_marks():
    stored = Findings.model_validate_json(
        '{"breast":[[0,0],[100,100],[0,200]],"muscle":null,"chest_wall_on_left":true,"candidates":[{"certainty":0.9,'
        '"centre":[80,100],"outline":[[80,100]],"long_axis_mm":10,"area_mm2":100,"over_muscle":false,'
        '"strictest_point":"specific"}],"model_version":"lesion-95ed74c1+pectoral-0bb70582"}'
    )
    later = score(view(candidate(0.3, (82, 108))), PAIRING)
    assert with_other_view(stored, later, is_mlo=False) == stored
    assert with_other_view(later, stored, is_mlo=True).marks("balanced")


def test_only_the_cc_and_mlo_views_of_one_known_breast_are_paired():
    Projection = namedtuple("Projection", "laterality view")
    exam = [
        Projection(*each) for each in (("R", "CC"), ("L", "ML"), ("L", "MLO"), ("L", "CC"), ("", "CC"), ("", "MLO"))
    ]
    assert [other_view(each, exam) for each in exam] == [None, None, exam[3], exam[2], None, None]
