import struct

import numpy as np
import pytest

from dicomnode.network.inflow import Inflow


class Connection:
    """Gives its bytes in pieces of random sizes."""

    def __init__(self, data, rng):
        self.data, self.rng = memoryview(data), rng

    def recv_into(self, buffer):
        count = min(len(self.data), len(buffer), int(2 ** self.rng.uniform(0, 17)))
        buffer[:count], self.data = self.data[:count], self.data[count:]
        return count

    def setsockopt(self, *_):
        pass


def pdu(*fragments, kind=4):
    body = b"".join(struct.pack(">IBB", len(data) + 2, 1, control) + data for control, data in fragments)
    return struct.pack(">BxI", kind, len(body)) + body


@pytest.mark.parametrize("seed", range(20))
def test_each_pdu_is_poured_or_left_whole_wherever_the_network_cuts_it(seed):
    rng = np.random.default_rng(seed)
    others = [pdu((2, b"last")), pdu((1, b"command")), pdu((0, b"two"), (0, b"items")), pdu((0, b"no data"), kind=7)]
    fragments = [rng.bytes(int(2 ** rng.uniform(0, 15)) - 1) for _ in range(200)]
    sent = [others[rng.integers(4)] if rng.random() < 0.2 else pdu((0, each)) for each in fragments]
    inflow, poured_count = Inflow(Connection(b"".join(sent), rng)), 0
    for each in sent:
        if inflow.pour_fragment((poured := bytearray()).extend):
            assert each == pdu((0, poured))
            poured_count += 1
        else:
            assert inflow.read(len(each)) == each
    assert poured_count > 100


@pytest.mark.parametrize(
    ("data", "words"),
    [(pdu((0, bytes(9000)))[:-1], "closed"), (pdu((0, bytes(5 * 2**20))), "larger than was negotiated")],
    ids=["cut short", "too long"],
)
def test_a_fragment_that_is_cut_short_or_too_long_is_an_error(data, words):
    with pytest.raises(OSError, match=words):
        Inflow(Connection(data, np.random.default_rng(0))).pour_fragment(bytearray().extend)
