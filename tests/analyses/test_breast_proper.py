import cv2
import numpy as np
import pytest

from dicomnode.analyses.anatomy.breast_proper import breast_proper
from dicomnode.imaging.preprocessing import Breast


def drawn_breast():
    """At 1 mm. It hangs down in front of an abdominal wall, and its nipple is in profile."""
    mask = cv2.ellipse(np.zeros((240, 130), np.uint8), (50, 120), (68, 85), 0, 0, 360, 1, cv2.FILLED)
    mask[:120, :50] = mask[:, :14] = 1
    mask[175:, 14:22] = 0
    mask[114:126, 110:] = 1
    return Breast(mask, mask, (1, 1), np.s_[0:240, 0:130], mask.shape, False)


@pytest.mark.parametrize(
    ("x", "y", "is_searched"),
    [
        pytest.param(1, 100, True, id="at the chest wall"),
        pytest.param(20, 1, True, id="in the axilla"),
        pytest.param(110, 120, True, id="behind the nipple"),
        pytest.param(55, 197, True, id="low in a hanging breast"),
        pytest.param(6, 178, True, id="in the fold"),
        pytest.param(124, 120, False, id="in the nipple"),
        pytest.param(48, 10, False, id="in the skin"),
        pytest.param(6, 220, False, id="in the abdominal wall"),
    ],
)
def test_what_is_searched_on_an_mlo_view(x, y, is_searched):
    assert breast_proper(drawn_breast(), is_mlo=True)[y, x] == is_searched


def test_a_cc_view_has_no_abdominal_wall():
    assert breast_proper(drawn_breast(), is_mlo=False)[220, 6]
