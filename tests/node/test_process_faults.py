import os
import resource
import shutil
import sqlite3
import stat
from contextlib import closing

import pytest
import requests
from pydicom import uid

from dicomnode.ledger.schema import Image
from dicomnode.shipped import SHIPPED_MODELS
from tests.harness import images, judges, scu
from tests.harness.images import L_CC
from tests.harness.node import Node, peer
from tests.harness.programs import dicomnode, have_ended, wait_for


def is_ready(node):
    return requests.get(f"{node.url}/readyz").ok


@pytest.mark.parametrize("results_before_the_kill", [0, 2])
def test_kill_9_loses_and_duplicates_nothing(node, pacs, results_before_the_kill):
    studies = [images.study() for _ in range(3)]
    assert node.send([image for study in studies for image in study]) == [0] * 12
    wait_for(lambda: len(pacs.of(studies[1][0])) >= results_before_the_kill)
    children = node.process.children(recursive=True)
    node.kill()
    wait_for(lambda: have_ended(children))
    (node.ledger.files / f"{'0' * 32}.dcm").write_bytes(b"half an image")
    node.start()
    for study in studies:
        node.wait_until(study[0], "delivered")
        assert len({result.SOPInstanceUID for result in pacs.of(study[0])}) == 6
    assert not node.orphans()
    assert {image.attempts for image in node.rows(Image)} == {0}


def test_a_killed_worker_is_replaced(node, pacs):
    study = images.study()
    node.send(study)
    node.workers()[0].kill()
    node.wait_until(study[0], "delivered")
    assert len(pacs.of(study[0])) == 6
    assert len(node.workers()) == 1


def test_sigterm_exits_in_time_whatever_is_open(node, pacs):
    study, children = images.study(), node.process.children(recursive=True)
    with scu.association(node.port, study) as opened:
        assert [opened.send_c_store(image).Status for image in study] == [0] * 4
        node.process.terminate()
        assert node.process.wait(10) == 0
    wait_for(lambda: have_ended(children))
    node.start().wait_until(study[0], "delivered")
    assert len({result.SOPInstanceUID for result in pacs.of(study[0])}) == 6


def test_a_failing_write_is_refused_before_it_is_acknowledged(node, pacs):
    study, large = images.study(), images.study((3000, 2250))[L_CC]
    node.process.rlimit(resource.RLIMIT_FSIZE, (8 * 2**20, resource.RLIM_INFINITY))
    assert node.send([large, *study]) == [0xA700, 0, 0, 0, 0]
    node.wait_until(study[0], "delivered")
    node.process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert node.send([large]) == [0]
    node.wait_until(large, "delivered")
    assert not node.orphans()


def test_a_ledger_that_cannot_be_written_refuses_and_recovers(node):
    image = images.changed(images.study()[0], SOPClassUID=uid.XRayRadiationDoseSRStorage, PixelData=None)
    node.process.rlimit(resource.RLIMIT_FSIZE, (3000, resource.RLIM_INFINITY))
    assert node.send([image]) == [0xA700]
    node.process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert node.send([image]) == [0]


def test_a_second_serve_is_refused_and_the_folder_is_private(node):
    second = dicomnode("serve", "--config", node.config)
    assert second.returncode == 2
    assert "another `dicomnode serve`" in second.stderr
    assert stat.S_IMODE(node.ledger.folder.stat().st_mode) == 0o700


def test_a_nearly_full_disk_refuses_keeps_delivering_and_recovers(tmp_path, pacs):
    margin_mb, study, later = 1500, images.study(), images.study()
    with Node(tmp_path, [peer(pacs.port)]) as node:
        node.kill()
        node.settings["node"]["min_free_mb"] = (shutil.disk_usage(tmp_path).free >> 20) - margin_mb
        node.set_peers(node.peers)
        pacs.misbehave = lambda event: 0xA700
        assert node.start().send(study) == [0] * 4
        with (tmp_path / "ballast").open("wb") as ballast:
            os.posix_fallocate(ballast.fileno(), 0, 2 * margin_mb << 20)
        assert node.send(later) == [0xA700] * 4
        assert not is_ready(node)
        pacs.misbehave = None
        node.wait_until(study[0], "delivered")
        (tmp_path / "ballast").unlink()
        wait_for(lambda: is_ready(node))
        wait_for(
            lambda: "NOT ANALYSED: L CC (the node refused it" in "".join(map(judges.statements, pacs.of(later[0])))
        )
        assert node.send(later) == [0] * 4


# Loaded by each of the node's processes. Pixels of a given shape crash, hang or exhaust the worker that gets them.
FAULTS = """
import ctypes, os, sys, time
if "dicomnode.workers.child" in " ".join(sys.orig_argv):
    from dicomnode.analyses.model_set import ModelSet

    def faulty(detect):
        def run(self, pixels, *arguments):
            if len(pixels) == 590: ctypes.string_at(0)
            if len(pixels) == 591: time.sleep(1000)
            if len(pixels) == 592: raise MemoryError
            return detect(self, pixels, *arguments)
        return run

    ModelSet.prepare = faulty(ModelSet.prepare)
"""


def test_images_that_crash_hang_or_exhaust_a_worker_are_named_in_the_report(tmp_path, pacs):
    (tmp_path / "sitecustomize.py").write_text(FAULTS)
    study = images.study()
    study[:3] = [
        images.with_pixels(image, images.pixels(image)[: 590 + index]) for index, image in enumerate(study[:3])
    ]
    node = Node(tmp_path, [peer(pacs.port)], analysis={"time_limit_seconds": 4, "attempts": 2})
    node.environment = {"PYTHONPATH": str(tmp_path)}
    with node:
        node.send(study)
        wait_for(lambda: node.progress(study[0]) == {"delivered"}, 240)
        [report] = judges.cad_reports(pacs.of(study[0]))
        assert judges.summary_code(report) == "111244"
        for words in ("R CC (the analysis failed: the worker process died", "longer than 4 s", "memory"):
            assert words in judges.statements(report)
        assert [image.attempts for image in node.rows(Image)] == [2, 2, 2, 0]


def test_while_no_worker_starts_images_wait_and_spend_no_attempts(tmp_path, pacs):
    models, study = shutil.copytree(SHIPPED_MODELS, tmp_path / "models"), images.study()
    with Node(tmp_path, [peer(pacs.port)], analysis={"models": "models", "attempts": 1}) as node:
        node.send(images.study() + images.study() + study[:2])
        models.rename(tmp_path / "away")
        for process in node.process.children(recursive=True):
            process.kill()
        wait_for(lambda: "did not start" in node.log())
        assert not is_ready(node)
        assert node.send(study[2:]) == [0, 0]
        (tmp_path / "away").rename(models)
        node.wait_until(study[0], "delivered")
        assert {(image.state, image.attempts) for image in node.rows(Image)} == {("analysed", 0)}


def test_a_missing_gpu_stops_start_up_with_a_message(tmp_path):
    done = dicomnode("serve", "--config", Node(tmp_path, [], analysis={"device": "cuda:99"}).config)
    assert done.returncode == 2
    assert "CUDA GPUs" in done.stderr


def test_damaged_weights_stop_start_up_with_a_message(tmp_path):
    (shutil.copytree(SHIPPED_MODELS, tmp_path / "models") / "pectoral.safetensors").write_bytes(b"\x80\x04pickle")
    done = dicomnode("serve", "--config", Node(tmp_path, [], analysis={"models": "models"}).config)
    assert done.returncode == 2
    assert "pectoral.safetensors is damaged" in done.stderr


def test_a_newer_ledger_is_refused_untouched(tmp_path):
    node = Node(tmp_path, [])
    node.ledger.engine.dispose()
    with closing(sqlite3.connect(node.ledger.path)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '999'")
    before = node.ledger.path.read_bytes()
    done = dicomnode("serve", "--config", node.config)
    assert done.returncode == 2
    assert "schema version 999" in done.stderr
    assert node.ledger.path.read_bytes() == before
