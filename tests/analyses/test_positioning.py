import math

import pytest

from dicomnode.analyses.anatomy.analysis import Anatomy
from dicomnode.analyses.positioning import measure

SIZE = (200, 260)
SKIN = [(0, 0), (70, 0), (120, 150), (90, 210), (0, 230)]


def mirrored(anatomy):
    def flip(points):
        return points and [(SIZE[0] - x, y) for x, y in points]

    return Anatomy(flip(anatomy.breast), flip(anatomy.muscle), False, flip([anatomy.nipple])[0])


@pytest.mark.parametrize("hang", [lambda anatomy: anatomy, mirrored])
@pytest.mark.parametrize(("length", "reaches"), [(160, True), (80, False)])
def test_an_mlo_views_line_meets_the_muscle_at_a_right_angle_or_ends_at_the_chest_wall(hang, length, reaches):
    angle = math.radians(20)
    muscle = [(0, 0), (length * math.sin(angle), 0), (0, length * math.cos(angle))]
    found = measure(hang(Anatomy(SKIN, muscle, True, (120, 150))), SIZE, is_mlo=True)
    to_muscle = (120 - muscle[1][0]) * math.cos(angle) + 150 * math.sin(angle)
    assert found.nipple_line_mm == pytest.approx(min(to_muscle, 120 / math.cos(angle)), abs=0.3)
    assert math.dist(*found.nipple_line) == pytest.approx(found.nipple_line_mm, abs=0.1)
    assert (found.muscle_angle_degrees, found.muscle_length_mm) == pytest.approx((20, length), abs=0.3)
    assert (found.muscle_reaches_nipple_line, found.tissue_cut_off) == (reaches, [])


def test_a_cc_views_line_ends_at_the_chest_wall_even_if_the_image_is_padded():
    skin = [(30, 20), (140, 130), (30, 240)]
    found = measure(Anatomy(skin, None, True, (138, 128)), SIZE, is_mlo=False)
    assert (found.nipple_line_mm, found.muscle_reaches_nipple_line) == (108, None)


def test_an_mlo_view_with_no_muscle_does_not_reach():
    assert measure(Anatomy(SKIN, None, True, (120, 150)), SIZE, is_mlo=True).muscle_reaches_nipple_line is False


@pytest.mark.parametrize("hang", [lambda anatomy: anatomy, mirrored])
@pytest.mark.parametrize(
    ("skin", "edges"),
    [
        ([(0, 0), (20, 0), (150, 130), (20, 260), (0, 260)], []),
        ([(0, 10), (200, 110), (200, 150), (0, 250)], ["front"]),
        ([(0, 0), (100, 0), (150, 130), (100, 260), (0, 260)], ["top", "bottom"]),
    ],
)
def test_tissue_is_cut_off_where_the_skin_leaves_the_image_far_from_the_chest_wall(hang, skin, edges):
    assert measure(hang(Anatomy(skin, None, True, (150, 130))), SIZE, is_mlo=False).tissue_cut_off == edges
