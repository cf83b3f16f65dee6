import numpy as np
import pytest

from dicomnode.network.receiving import Spool


@pytest.mark.parametrize("seed", range(5))
def test_pieces_of_any_size_reach_the_file_in_order(tmp_path, seed):
    rng, spool = np.random.default_rng(seed), Spool(tmp_path / "spooled")
    data = rng.bytes(12 * 2**20)
    for piece in np.split(np.frombuffer(data, np.uint8), np.sort(rng.integers(len(data), size=4**seed))):
        reused = bytearray(piece)
        spool.write(memoryview(reused))
        reused[:] = bytes(len(reused))
    spool.flush()
    assert spool.problem is None
    assert spool.path.read_bytes() == data


def test_an_aborted_transfer_leaves_no_file_whatever_is_being_written(tmp_path):
    spool = Spool(tmp_path / "spooled")
    for _ in range(3):
        spool.write(bytes(5 * 2**20))
    spool.close()
    spool.write(b"late")
    spool.flush()
    assert not list(tmp_path.iterdir())
