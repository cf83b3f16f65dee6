import pytest

from dicomnode.ledger import credentials
from tests.harness.browser import Browser
from tests.harness.node import Node, peer

PASSWORD = "a password for this test"
TOKEN = "a STOW token for this test"


@pytest.fixture(scope="module")
def node(tmp_path_factory, pacs):
    with Node(tmp_path_factory.mktemp("node"), [peer(pacs.port, token=TOKEN)]) as running:
        credentials.set_password(running.ledger, "test", "admin", PASSWORD)
        credentials.set_password(running.ledger, "test", "rita", PASSWORD, "reader")
        yield running


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("browser"), (1280, 1000)) as opened:
        yield opened


@pytest.fixture
def admin(node, browser):
    browser.log_in(f"{node.url}/login", "admin", PASSWORD)
    return browser
