import pytest

from tests.harness.node import Node, peer


@pytest.fixture(scope="module")
def running_node(tmp_path_factory, pacs):
    with Node(tmp_path_factory.mktemp("node"), [peer(pacs.port)]) as running:
        yield running


@pytest.fixture
def node(running_node, pacs):
    """One process for a whole module, with its one peer put back after each test."""
    yield running_node
    pacs.misbehave = None
    running_node.apply_peers([peer(pacs.port)])
