import random

import pytest

from dicomnode.exam.assembly import Elsewhere, assemble
from dicomnode.exam.statements import statements, summary_code
from tests.harness.views import candidate, view

FAINT, CLEAR = candidate(0.3, (80, 100)), candidate(0.9, (82, 108))  # one lesion, which FAINT alone does not mark
NORMAL = ("R CC", "L CC", "R MLO", "L MLO")


def numbered(*views):
    return [(mark.view.uid, mark.number) for mark in assemble(views, "balanced").marks()]


def counted(*views):
    return [each.uid for each in assemble(views, "balanced").views]


def test_the_other_view_lifts_its_match_above_a_stronger_lone_candidate():
    cc = view("L CC", candidate(0.45, (20, 100)), FAINT)
    alone, together = (assemble(views, "balanced").marks(cc) for views in ([cc], [cc, view("L MLO", CLEAR)]))
    assert [[mark.finding.centre for mark in marks] for marks in (alone, together)] == [[(20, 100)], [(80, 100)]]


def test_a_clear_lesion_that_one_view_alone_shows_keeps_its_mark():
    assert assemble([view("L CC", CLEAR), view("L MLO")], "specific").marks()


@pytest.mark.parametrize(("first", "second"), [("L CC", "R MLO"), ("L CC", "L ML"), ("CC", "MLO")])
def test_only_the_cc_and_mlo_views_of_one_known_breast_support_each_other(first, second):
    assert numbered(view(first, FAINT), view(second, CLEAR)) == [(second, 1)]


def test_a_view_whose_partner_failed_stands_on_its_own_evidence():
    assert numbered(view("L CC", candidate(0.41)), view("L MLO", state="failed")) == [("L CC", 1)]


def test_a_lesion_has_one_number_in_both_views_and_no_other_has_it():
    cc = view("L CC", candidate(0.8, (80, 100)), candidate(0.7, (30, 100)))
    mlo = view("L MLO", candidate(0.95, (40, 65)), candidate(0.6, (85, 110)))
    marks = assemble([cc, mlo, view("R CC", candidate(0.5))], "balanced").marks()
    assert {mark.finding.centre: mark.number for mark in marks} == {
        (30, 100): 1, (40, 65): 1, (80, 100): 2, (85, 110): 2, (0, 0): 3
    }  # fmt: skip


def test_a_retake_adds_marks_but_no_lesion():
    views = [view("L CC", CLEAR), view("L CC", candidate(0.8, (79, 111)), uid="retake"), view("L MLO", CLEAR)]
    assert numbered(*views) == [("L CC", 1), ("retake", 1), ("L MLO", 1)]
    assert "1 candidate lesion, with 3 marks," in " ".join(statements(assemble(views, "balanced")))


def test_marks_equally_far_from_the_nipple_on_opposite_sides_of_a_retake_are_two_lesions():
    above, below = candidate(0.9, (70, 70)), candidate(0.8, (70, 130))
    assert numbered(view("L CC", above), view("L CC", below, uid="retake")) == [("L CC", 1), ("retake", 2)]


@pytest.mark.parametrize(
    ("state", "expected"),
    [("analysed", ["L CC"]), ("queued", ["L CC"]), ("failed", ["L CC", "S"]), ("skipped", ["L CC", "S"])],
)
def test_synthetic_2d_counts_only_without_a_usable_conventional_image(state, expected):
    assert counted(view("L CC", state=state), view("L CC", uid="S", kind="synthetic")) == expected


def test_a_rejected_image_takes_its_twin_along_gives_no_support_and_is_named():
    shown = view("L MLO", CLEAR, exposures=["1"], rejection="blurred")
    raw = view("L MLO", uid="raw", kind="processing", exposures=["1"], state="held")
    exam = assemble([view("L CC", FAINT), shown, raw], "balanced")
    assert ([each.uid for each in exam.views], exam.marks()) == (["L CC"], [])
    assert statements(exam)[:2] == ["MISSING VIEWS: R CC, R MLO, L MLO.", "REJECTED and left out: L MLO (blurred)."]


@pytest.mark.parametrize(
    ("views", "elsewhere", "code"),
    [
        ([*map(view, NORMAL)], None, "111241"),
        ([*map(view, NORMAL), view("L CC", uid="bad", rejection="blurred")], None, "111241"),
        ([view("R CC"), view("R MLO")], None, "111243"),
        ([*map(view, NORMAL), view("L CC", uid="more", state="refused")], None, "111243"),
        ([*map(view, NORMAL)], Elsewhere(under_other_patients=1), "111243"),
        ([*map(view, NORMAL)], Elsewhere(purged=1), "111243"),
        ([view("L CC", state="refused")], None, "111245"),
    ],
)
def test_only_a_whole_exam_reads_as_clean(views, elsewhere, code):
    assert summary_code(assemble(views, "balanced", elsewhere), with_findings=False).value == code


@pytest.mark.parametrize("seed", range(40))
def test_any_order_gives_the_same_exam_and_each_lesion_one_mark_a_view(seed):
    rng = random.Random(seed)
    views = [
        view(
            rng.choice([*NORMAL, "L ML"]),
            *(candidate(rng.random(), (rng.uniform(40, 90), rng.uniform(80, 120))) for _ in range(rng.randrange(4))),
            uid=str(index),
            kind=rng.choice(["presentation", "presentation", "processing", "synthetic"]),
            exposures=[rng.choice("abcdef")],
            state=rng.choice(["analysed"] * 5 + ["failed", "skipped", "refused"]),
            rejection=rng.choice([None] * 6 + ["blurred"]),
        )
        for index in range(9)
    ]

    def answer():
        exam = assemble(rng.sample(views, len(views)), "balanced")
        assert all(len({each.view for each in mark.lesion}) == len(mark.lesion) for mark in exam.candidates)
        assert {mark.number for mark in exam.marks()} == set(range(1, len({m.number for m in exam.marks()}) + 1))
        return statements(exam), [(mark.identity, mark.number, mark.finding.certainty) for mark in exam.candidates]

    assert answer() == answer() == answer()
