import json
import pickle
import shutil

import numpy as np
import pytest
import requests

from dicomnode.api import Analyzer
from dicomnode.demo import phantom
from dicomnode.ledger.schema import Image
from dicomnode.shipped import SHIPPED_MODELS
from dicomnode.workers.failures import KILLED_THE_CLUSTER
from tests.harness import images
from tests.harness.certificates import certificate
from tests.harness.dask import Dask
from tests.harness.node import Node, peer
from tests.harness.programs import dicomnode, wait_for


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with Dask(tmp_path_factory.mktemp("dask")) as running:
        running.scheduler(), running.worker(), running.worker()
        yield running


@pytest.fixture(scope="module")
def node(tmp_path_factory, dask, pacs):
    analysis = dask.settings | {"workers": 2, "attempts": 1}
    with Node(tmp_path_factory.mktemp("node"), [peer(pacs.port)], analysis=analysis) as running:
        yield running


def living(dask, role):
    return [each for each in dask.processes if each.poll() is None and role in each.args]


def is_ready(node):
    return requests.get(f"{node.url}/readyz").ok


def marks(findings):
    in_order = sorted(findings["images"], key=lambda image: image["sop_uid"])
    shown = (mark for image in in_order for mark in image["candidates"])
    return [value for mark in shown for value in (*mark["centre"], mark["certainty"])]


def assert_all_arrive_once(node, pacs, studies):
    for study in studies:
        node.wait_until(study[0], "delivered")
        assert len(pacs.of(study[0])) == 6
    assert {(image.state, image.attempts) for image in node.rows(Image)} == {("analysed", 0)}


def test_serve_and_analyze_give_the_marks_of_one_machine(node, tmp_path):
    images.save(study := images.study(), tmp_path / "in")
    [local] = Analyzer("cpu").analyze(tmp_path / "in")
    expected = pytest.approx(marks(local.findings), abs=0.01)
    assert marks(local.findings)
    node.send(study)
    node.wait_until(study[0], "delivered")
    assert marks(node.details(study[0])["findings"]) == expected
    assert dicomnode("analyze", tmp_path / "in", "--out", tmp_path / "out", "--config", node.config).returncode == 0
    assert marks(json.loads(next(tmp_path.glob("out/*/findings.json")).read_text())) == expected
    assert "workers: 2" in dicomnode("status", "--config", node.config).stdout


def test_a_stranger_to_the_cluster_is_turned_away(dask, tmp_path):
    own = dict(zip(("cluster_certificate", "cluster_private_key"), certificate(tmp_path, "stranger"), strict=True))
    done = dicomnode("check", "--config", Node(tmp_path, [], analysis=dask.settings | own).config)
    assert "FAIL cluster: cannot use the scheduler" in done.stdout


def test_nothing_is_lost_when_a_worker_is_killed_at_work(node, dask, pacs):
    studies, victim = [images.study() for _ in range(2)], living(dask, "worker")[0]
    victim.suspend()  # so that it holds a task when it dies
    node.send([image for study in studies for image in study])
    wait_for(lambda: len(node.rows(Image, state="queued")) <= 6)
    dask.kill(victim)
    assert_all_arrive_once(node, pacs, studies)


def test_nothing_is_lost_when_the_scheduler_is_killed_and_other_weights_are_refused(node, dask, pacs, tmp_path):
    studies = [images.study() for _ in range(2)]
    living(dask, "worker")[0].suspend()
    node.send(studies[0])
    dask.kill(*living(dask, "scheduler"), *living(dask, "worker"))
    wait_for(lambda: not is_ready(node))
    assert node.send(studies[1]) == [0] * 4

    other = shutil.copytree(SHIPPED_MODELS, tmp_path / "models") / "lesion.json"
    settings = json.loads(other.read_text())
    settings["scoring"]["offset"] += 1
    other.write_text(json.dumps(settings))
    dask.scheduler(), dask.worker(other.parent)
    wait_for(lambda: "refused, with other weights" in node.log())
    assert len(node.rows(Image, state="queued")) == 8

    dask.worker()
    assert_all_arrive_once(node, pacs, studies)
    assert "refused for other weights or software: 1" in dicomnode("status", "--config", node.config).stdout


FAULTS = """
import os
from dicomnode.analyses.detector import Detector

def find(self, prepared, find=Detector.find):
    return os._exit(1) if prepared["anatomy"].for_muscle else find(self, prepared)

if os.environ["FAULT"] == "dies of MLO views":
    Detector.find = find
else:
    Detector.warm_up = lambda self: 1 / 0
"""


def test_a_broken_worker_gets_no_image_and_an_image_that_kills_workers_is_given_up(node, dask, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(FAULTS)
    dask.kill(*living(dask, "worker"))
    dask.worker(PYTHONPATH=str(tmp_path), FAULT="cannot warm up")
    wait_for(lambda: "without models (division by zero)" in node.log())
    node.send((study := images.study())[:3])
    for _ in range(2):
        wait_for(dask.worker(PYTHONPATH=str(tmp_path), FAULT="dies of MLO views").poll)
    dask.worker()
    node.wait_until(study[0], "delivered")
    outcomes = [(image["state"], image["reason"]) for image in node.details(study[0])["images"]]
    assert outcomes == [("analysed", None)] * 2 + [("failed", f"the analysis failed: {KILLED_THE_CLUSTER}")]


def test_lettering_beside_the_breast_never_leaves_the_machine(detector):
    plain = phantom.draw("CC", with_mass=False, seed=1).pixels
    first, second = plain.copy(), plain.copy()
    first[20:30, -200:-50], second[20:30, -200:-50] = 1, np.tile([1, 1, 1, 0, 0], 30)
    sent = [detector.models.prepare(each, (0.2, 0.2), False) for each in (first, second)]
    assert pickle.dumps(sent[0]) == pickle.dumps(sent[1])
