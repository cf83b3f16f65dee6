import random

import pytest

from dicomnode.analyses.positioning import Positioning
from dicomnode.exam.assembly import Elsewhere, assemble
from dicomnode.exam.scores import scores
from dicomnode.exam.statements import statements, summary_code
from dicomnode.findings import Grading, Outcome
from tests.harness.views import THRESHOLDS, candidate, view

NAMES = ("R CC", "L CC", "R MLO", "L MLO")
COARSE = Outcome(reason="the pixels are coarse", is_declined=True)


def searched(name, *masses, clusters=(), **more):
    own = view(name, *masses, **more)
    own.outcomes["calcifications"] = Outcome(findings=clusters, grading=Grading(thresholds=THRESHOLDS))
    return own


def exam(*views, elsewhere=None):
    """The other standard views have one faint candidate."""
    given = {each.name for each in views}
    others = [searched(name, candidate(0.01)) for name in NAMES if name not in given]
    return assemble([*views, *others], "balanced", elsewhere)


def test_unmarked_exams_do_not_tie():
    exams = [exam(searched("L CC", candidate(certainty))) for certainty in (0.02, 0.021, 0.1)]
    assert not any(each.marks() for each in exams)
    assert 0 < scores(exams[0]).exam < scores(exams[1]).exam < scores(exams[2]).exam < 30


def test_the_exam_has_the_score_of_its_worse_breast_and_suspicion_counts():
    benign, malignant = (
        scores(exam(*(searched(name, candidate(0.95, suspicion=suspicion)) for name in ("L CC", "L MLO"))))
        for suspicion in (0.1, 0.9)
    )
    assert malignant.exam == malignant.breasts["L"] > 90 > 40 > benign.exam > benign.breasts["R"]
    assert not malignant.is_partial


def test_a_cluster_raises_the_score():
    assert scores(exam(searched("R CC", clusters=[candidate(0.9)]))).breasts["R"] > 50


@pytest.mark.parametrize("seed", range(10))
def test_a_further_finding_never_lowers_a_score_and_a_retake_never_raises_it(seed):
    rng = random.Random(seed)
    found = [candidate(rng.random(), (rng.uniform(0, 90), 100), suspicion=rng.random()) for _ in range(3)]
    fewer, more = (exam(searched("L CC", *each)) for each in (found[:2], found))
    retaken = exam(searched("L CC", *found), searched("L CC", *found, uid="again"))
    assert scores(fewer).exam <= scores(more).exam == scores(retaken).exam <= 100


@pytest.mark.parametrize(
    "partly",
    [
        lambda *views: exam(*views, view("R CC", state="failed")),
        lambda *views: exam(*views, view("R CC")),
        lambda *views: exam(*views, elsewhere=Elsewhere(purged=1)),
    ],
    ids=["a view failed", "a search failed", "a view is elsewhere"],
)
def test_a_partly_analysed_exam_has_no_low_score_and_a_high_one_is_only_a_least_value(partly):
    low, high = partly(), partly(searched("L CC", candidate(0.99, suspicion=0.9)))
    assert (scores(low).exam, scores(low).breasts["R"], scores(low).words) == (None, None, "no score")
    assert "No exam score" in " ".join(statements(low))
    assert scores(high).words.endswith(" or more")


def test_an_exam_of_one_breast_has_a_score_that_is_not_plain():
    found = scores(assemble([searched(name, candidate(0.01)) for name in ("L CC", "L MLO")], "balanced"))
    assert (found.breasts["R"], found.words) == (None, f"score {found.breasts['L']:.0f} or more")


def test_coarse_images_never_read_as_free_of_calcifications():
    views = [view(name) for name in NAMES]
    for each in views:
        each.outcomes["calcifications"] = COARSE
    coarse = assemble(views, "balanced")
    assert statements(coarse)[0] == "NOT SEARCHED for calcifications, since the pixels are coarse."
    assert "Calcifications were not searched for" in statements(coarse)[-1]
    assert (summary_code(coarse, False).value, scores(coarse).is_partial) == ("111243", True)
    assert statements(exam(views[0]))[0] == "NOT ANALYSED for calcifications: R CC (the pixels are coarse)."


def test_the_composition_comes_from_all_views():
    views = [searched(name) for name in NAMES]
    for each, level in zip(views, (1.2, 1.4, 2.3, 1.4), strict=True):
        each.outcomes["density"] = Outcome(facts={"level": level})
    assert (exam(*views).density, exam(*views[:2]).density, exam().density) == ("c", "b", None)


@pytest.mark.parametrize(
    ("cc_mm", "words"),
    [(90, "no fault measured"), (89, "L CC nipple line 11 mm shorter"), (115, "L CC nipple line 15 mm longer")],
)
def test_a_cc_views_line_is_held_against_that_of_its_own_breasts_mlo(cc_mm, words):
    views = [searched(name) for name in ("L CC", "L MLO", "R MLO")]
    for each, length in zip(views, (cc_mm, 100, 150), strict=True):
        facts = Positioning(nipple_line=((0, 0), (length, 0)), nipple_line_mm=length).model_dump(mode="json")
        each.outcomes["positioning"] = Outcome(facts=facts)
    assert f"Positioning: {words}" in " ".join(statements(exam(*views)))
