import itertools

import pytest

from dicomnode.exam.assembly import assemble
from dicomnode.exam.choosing import choose
from dicomnode.exam.statements import gaps, summary_code
from tests.harness.views import view

STANDARD = ["R CC", "L CC", "R MLO", "L MLO"]


def slices(name, count=3, **more):
    return [
        view(name, uid=f"{name} slice {index}", kind="tomosynthesis", state="skipped", reason="tomosynthesis", **more)
        for index in range(count)
    ]


@pytest.mark.parametrize("kind", ["presentation", "processing", "synthetic", "capture"])
def test_a_combined_exam_is_clean_and_whole(kind):
    exam = assemble([each for name in STANDARD for each in (view(name, kind=kind), *slices(name))], "balanced")
    assert (gaps(exam), summary_code(exam, with_findings=False).value) == ([], "111241")


@pytest.mark.parametrize("other", [view("L CC", state="failed"), view("L CC", state="skipped"), view("R CC")])
def test_tomosynthesis_with_no_usable_image_of_its_position_is_named_once_in_any_order(other):
    for views in itertools.permutations([other, *slices("L CC")]):
        assert {each.uid for each in assemble(views, "balanced").views} == {other.uid, "L CC slice 0"}


def test_rejected_slices_are_named_once_and_do_not_hide_a_retake():
    retake = view("L CC", uid="retake", kind="tomosynthesis", state="skipped")
    exam = assemble([*slices("L CC", rejection="blurred"), retake], "balanced")
    assert (exam.views, len(exam.rejected)) == ([retake], 1)


@pytest.mark.parametrize(("state", "expected"), [("analysed", ["L CC"]), ("failed", ["C", "L CC"])])
def test_a_capture_counts_only_without_a_usable_original(state, expected):
    exam = assemble([view("L CC", state=state), view("L CC", uid="C", kind="capture")], "balanced")
    assert [each.uid for each in exam.views] == expected


@pytest.mark.parametrize(("name", "is_named"), [("L ", False), ("", False), ("R ", True)])
def test_tomosynthesis_of_unknown_view_gives_way_to_any_image_that_it_could_belong_to(name, is_named):
    volume = view(name, uid="volume", kind="tomosynthesis", state="skipped")
    assert (volume in choose([volume, view("L CC")]).counted) == is_named
