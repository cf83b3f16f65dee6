import numpy as np
import pytest

from dicomnode.analyses.calcifications.clusters import find_clusters
from dicomnode.imaging.preprocessing import Breast

SIDE = 1024


def certainties(*groups, solid_side=0):
    """Each group is a count of sure specks, under a cluster peak of 0.8. The first may hold a solid calcification."""
    maps, pixels = np.full((2, SIDE // 2, SIDE // 2), -9.0, np.float32), np.zeros((SIDE, SIDE), np.float32)
    maps[1] = -2.2
    for index, count in enumerate(groups):
        top = 32 + 80 * index
        maps[1, top : top + 24, 32:56] = 1.386 - index / 1000
        for speck in range(count):
            maps[0, top + 4 * (speck // 5), 34 + 4 * (speck % 5)] = 5
    pixels[66 : 66 + solid_side, 70 : 70 + solid_side] = 3
    breast = Breast(pixels, np.ones_like(pixels, np.uint8), (0.133, 0.133), np.s_[0:SIDE, 0:SIDE], pixels.shape, False)
    found = sorted(find_clusters(maps, breast), key=lambda each: each.centre[1])
    assert [len(each.specks) for each in found] == list(groups)
    return [each.certainty for each in found]


def test_a_few_specks_count_for_little_if_the_breast_is_full_of_such_groups():
    assert max(certainties(4, 4, 4, 4, 4)) < 0.2 < 0.7 < certainties(4)[0]


def test_a_second_group_takes_nothing_from_the_first():
    assert certainties(4, 4)[0] == certainties(4)[0]


def test_rich_clusters_keep_their_certainty_however_many_there_are():
    assert certainties(25, 25, 25, 25, 25) == pytest.approx(certainties(25) * 5, abs=0.01)


def test_a_coarse_calcification_counts_against_its_group_and_a_large_speck_does_not():
    assert certainties(6, solid_side=9)[0] < 0.5 < certainties(6, solid_side=4)[0] == certainties(6)[0]
