import pytest

from tests.harness.rig import Rig


@pytest.fixture
def rig(tmp_path):
    """With the default settings."""
    with Rig(tmp_path / "data") as running:
        yield running
