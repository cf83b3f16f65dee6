import pytest

from dicomnode.ledger import credentials
from tests.harness.node import Node, peer

PASSWORD = "a password for this test"
TOKEN = "a STOW token for this test"


@pytest.fixture(scope="module")
def node(tmp_path_factory, pacs):
    with Node(tmp_path_factory.mktemp("node"), [peer(pacs.port, token=TOKEN)]) as running:
        credentials.set_password(running.ledger, "test", "admin", PASSWORD)
        yield running
