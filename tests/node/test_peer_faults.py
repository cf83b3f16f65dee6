import json
import threading

import pytest
import requests
from pydicom import uid

from dicomnode.kinds import SOP_CLASSES
from dicomnode.ledger.schema import Delivery
from tests.harness import images
from tests.harness.node import Node, peer
from tests.harness.pacs import MockPacs
from tests.harness.ports import free_port
from tests.harness.programs import dicomnode, wait_for


@pytest.fixture(scope="module")
def running_node(tmp_path_factory, pacs):
    settings = {"timeout_seconds": 2, "undeliverable_after_days": 2 / 86400}
    with Node(tmp_path_factory.mktemp("node"), [peer(pacs.port)], node=settings) as running:
        yield running


def test_a_peer_that_is_down_is_waited_for_and_holds_up_no_other(node, pacs):
    port, late, prompt = free_port(), images.study(), images.study()
    node.apply_peers([peer(pacs.port), peer(port, "DOWN")])
    node.send(late, title="DOWN")
    node.send(prompt)
    node.wait_until(prompt[0], "delivered")
    wait_for(lambda: node.log().count("cannot send to DOWN") > 4)  # longer than a refusal is borne
    assert node.progress(late[0]) == {"sending"}
    assert "no connection" in node.api("status").json()["peers"][1]["error"]
    with MockPacs(port) as back:
        node.wait_until(late[0], "delivered")
        assert len(back.received) == 6


@pytest.mark.parametrize("fault", ["hang", "abort", "busy"])
def test_an_object_that_is_not_taken_is_sent_again_with_its_uid(node, pacs, fault):
    release, spoiled = threading.Event(), []

    def misbehave(event):
        if spoiled:
            return None
        spoiled.append(event.request.AffectedSOPInstanceUID)
        {"hang": release.wait, "abort": event.assoc.abort, "busy": lambda: None}[fault]()
        return 0xA700

    pacs.misbehave, study = misbehave, images.study()
    node.send(study)
    try:
        node.wait_until(study[0], "delivered")
    finally:
        release.set()
    received = [result.SOPInstanceUID for result in pacs.of(study[0])]
    assert len(set(received)) == 6
    assert spoiled[0] in received


def test_a_warning_status_means_delivered(node, pacs):
    pacs.misbehave, study = lambda event: 0xB000, images.study()
    node.send(study)
    node.wait_until(study[0], "delivered")


def test_a_refused_class_holds_back_nothing_becomes_undeliverable_and_can_be_retried(node, pacs):
    port, study = free_port(), images.study()
    node.apply_peers([peer(port)])
    with MockPacs(port, classes=set(SOP_CLASSES.values()) - {uid.SegmentationStorage}) as picky:
        node.send(study)
        wait_for(lambda: len(node.rows(Delivery, state="undeliverable")) == 4 and len(picky.received) == 2)
    status = dicomnode("status", "--config", node.config, "--json")
    assert status.returncode == 1
    assert "undeliverable" in json.loads(status.stdout)["alerts"][0]
    assert 'dicomnode_undeliverable_objects{peer="PACS"} 4.0' in requests.get(f"{node.url}/metrics").text
    with MockPacs(port) as mended:
        assert json.loads(dicomnode("retry", "--config", node.config, "--json").stdout)["retried"] == 4
        node.wait_until(study[0], "delivered")
        assert len(mended.received) == 4
    assert dicomnode("status", "--config", node.config).returncode == 0


def test_results_for_a_removed_peer_become_undeliverable_and_age_out(tmp_path):
    settings = {"undeliverable_after_days": 1 / 86400, "keep_days": 2 / 86400}
    with Node(tmp_path, [peer(free_port())], node=settings) as node:
        study = images.study()
        node.send(study)
        node.wait_until(study[0], "sending")
        node.apply_peers([])
        node.wait_until(study[0], "undeliverable")
        wait_for(lambda: not node.progress(study[0]) and not any(node.ledger.files.iterdir()))
