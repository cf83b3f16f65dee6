import cv2
import numpy as np
import pytest

from dicomnode.imaging import outlines


def test_a_square_of_two_pixels_a_side_fills_four():
    mask = outlines.fill(np.array([(1, 2), (3, 2), (3, 4), (1, 4)]), (6, 5))
    assert np.argwhere(mask).tolist() == [[2, 1], [2, 2], [3, 1], [3, 2]]


@pytest.mark.parametrize("seed", range(25))
def test_a_pixel_is_filled_when_its_centre_is_inside(seed):
    """The polygons cross themselves and reach past the image."""
    rng = np.random.default_rng(seed)
    polygon = rng.uniform(-10, 45, (rng.integers(3, 12), 2)).astype(np.float32)
    inside = [[cv2.pointPolygonTest(polygon, (x + 0.5, y + 0.5), False) > 0 for x in range(37)] for y in range(29)]
    assert np.array_equal(outlines.fill(polygon, (29, 37)), inside)


@pytest.mark.parametrize("seed", range(10))
def test_polygons_that_share_an_edge_share_no_pixel_and_leave_none_out(seed):
    rng = np.random.default_rng(seed)
    edge = list(zip(rng.integers(0, 20, 6) + 0.5, (0, 3.5, 7.5, 12.5, 16.5, 20), strict=True))
    left, right = (outlines.fill(np.array([*edge, (x, 20), (x, 0)]), (20, 20)) for x in (0, 20))
    assert (left + right == 1).all()


@pytest.mark.parametrize(
    "polygon", [[(1, 1), (4, 1), (2, 1)], [(-9, -9), (-2, -9), (-2, -3)], [(7, 0), (9, 0), (9, 5)]]
)
def test_a_polygon_around_no_centre_fills_nothing(polygon):
    assert not outlines.fill(np.array(polygon), (5, 5)).any()
