"""The rules of tests/service, where they depend on real processes, sockets, files and networks."""

import json
import os
import random
import sys

import pytest
import requests
from pydicom import uid

from dicomnode.ledger.schema import Image, Result
from tests.harness import images, judges, scu
from tests.harness.images import L_CC, L_MLO, R_CC, R_MLO, another, changed
from tests.harness.node import Node, peer
from tests.harness.programs import dicomnode, wait_for

# Loaded by the node's processes. One file beside it sets the clock back, and another breaks a builder.
FAULTS = """
import os, sys, time
here, true_time = os.path.dirname(__file__), time.time
time.time = lambda: true_time() - 3600 * os.path.exists(here + "/clock-is-back")
if "dicomnode.workers.child" in " ".join(sys.orig_argv):
    from dicomnode.results import build

    def faulty(kind, exam, *arguments, sound=build.build):
        assert (kind, len(exam.views)) != ("measurement_sr", 4) or not os.path.exists(here + "/cannot-build")
        return sound(kind, exam, *arguments)

    build.build = faulty
"""


@pytest.fixture(scope="module")
def running_node(tmp_path_factory, pacs):
    node = Node(tmp_path_factory.mktemp("node"), [peer(pacs.port)], analysis={"attempts": 1})
    (node.folder / "sitecustomize.py").write_text(FAULTS)
    node.environment = {"PYTHONPATH": os.pathsep.join([str(node.folder), *sys.path])}
    with node:
        yield node


def test_serve_and_analyze_agree_in_any_order_of_arrival(node, pacs, tmp_path):
    study = images.study()
    retake = another(images.with_pixels(study[L_CC], images.pixels(study[L_CC])[20:]))
    blurred = another(images.with_pixels(study[L_MLO], images.pixels(study[L_MLO])[:-30]))
    objects = [*study, retake, blurred, images.rejection_note(blurred), images.synthetic(study[L_MLO])]
    objects.append(images.raw_twin(study[R_MLO]))
    images.save(objects, tmp_path / "in")
    assert dicomnode("analyze", tmp_path / "in", "--out", tmp_path / "out", "--workers", 1).returncode == 0
    expected = json.loads(next(tmp_path.glob("out/*/findings.json")).read_text())
    for image in expected["images"]:
        del image["file"]
    assert [[mark["label"] for mark in image["candidates"]] for image in expected["images"]] == [
        [], ["Candidate 1"], ["Candidate 1"], [], ["Candidate 1"]
    ]  # fmt: skip
    for seed in range(3):
        shuffled = random.Random(seed).sample(objects, len(objects))
        for batch in (shuffled[:4], shuffled[4:]):
            node.send(batch)
            node.wait_until(study[0], "delivered")
        assert node.details(study[0])["findings"] == expected
        report = judges.cad_reports(pacs.of(study[0]))[-1]
        assert judges.statements(report).startswith(" ".join(expected["statements"]))
        node.act(study[0], "delete")


def test_every_report_and_picture_begins_with_the_missing_views(node, pacs):
    node.apply_peers([peer(pacs.port, outputs=["cad_sr", "measurement_sr", "gsps", "capture"])])
    study = images.study()
    node.send([study[R_CC], study[R_MLO]])
    results = {result.SOPClassUID: result for result in pacs.await_results(study[0], 4)}
    state = results.pop(uid.GrayscaleSoftcopyPresentationStateStorage)
    top = results.pop(uid.SecondaryCaptureImageStorage).pixel_array[:40].astype(int)
    texts = [state.GraphicAnnotationSequence[0].TextObjectSequence[0].UnformattedTextValue]
    assert all(
        text.startswith("MISSING VIEWS: L CC, L MLO.") for text in [*texts, *map(judges.statements, results.values())]
    )
    assert (top[..., 0] - top[..., 1] > 100).any()  # red lettering
    assert node.details(study[0])["findings"]["missing_views"] == ["L CC", "L MLO"]


def test_a_router_that_holds_its_association_with_echoes_gets_its_report(node, pacs):
    study = images.study()
    with scu.association(node.port, study) as opened:
        opened.send_c_store(study[L_CC])
        wait_for(lambda: opened.send_c_echo().Status == 0 and judges.cad_reports(pacs.of(study[0])))
    assert node.closing_reasons(study[0]) == ["no image for 1 s"]


def test_a_clock_that_steps_back_delays_neither_closing_nor_a_retry(node, pacs):
    waiting, late = images.study()[L_CC], images.study()[L_CC]
    pacs.misbehave = lambda event: 0xA700
    node.send([waiting])
    wait_for(lambda: "did not take" in str(node.details(waiting)["timeline"]))
    node.send([late])
    (node.folder / "clock-is-back").touch()
    pacs.misbehave = None
    for image in (waiting, late):
        node.wait_until(image, "delivered")
    (node.folder / "clock-is-back").unlink()


def test_an_edit_of_the_config_holds_for_the_very_next_resend(node, pacs):
    node.send([image := images.study()[L_CC]])
    node.wait_until(image, "delivered")
    node.set_peers([peer(pacs.port, outputs=[])])
    assert node.act(image, "resend") == "Objects to be sent again: 0."


@pytest.mark.parametrize("harm", [lambda path: (path.unlink(), path.mkdir()), lambda path: path.write_bytes(b"")])
def test_an_unreadable_stored_image_fails_alone_and_is_taken_again(node, pacs, harm):
    study, [worker] = images.study(), node.workers()
    worker.suspend()
    node.send(study)
    harm(node.ledger.files / node.rows(Image, sop_uid=study[L_CC].SOPInstanceUID)[0].file)
    worker.resume()
    node.wait_until(study[0], "delivered")
    [report] = judges.cad_reports(pacs.of(study[0]))
    assert "NOT ANALYSED: L CC (the analysis failed: its file cannot be read" in judges.statements(report)
    node.send([study[L_CC]])
    node.wait_until(study[0], "delivered")
    assert judges.summary_code(judges.cad_reports(pacs.of(study[0]))[-1]) == "111242"


def test_an_empty_result_file_is_built_again_and_holds_up_nothing(node, pacs):
    pacs.misbehave, study = lambda event: 0xA700, images.study()
    node.send(study)
    wait_for(lambda: [each["state"] for each in node.details(study[0])["results"]] == ["written"] * 6)
    (node.ledger.files / node.rows(Result, study_id=node.studies(study[0])[0]["id"])[0].file).write_bytes(b"")
    pacs.misbehave = None
    node.wait_until(study[0], "delivered")
    assert len({result.SOPInstanceUID for result in pacs.of(study[0])}) == 6


def test_a_result_that_fails_to_build_raises_an_alert_holds_up_nothing_and_can_be_retried(node, pacs):
    (node.folder / "cannot-build").touch()
    node.send(study := images.study())
    wait_for(lambda: "undeliverable" in node.alerts() and len(pacs.of(study[0])) == 5)
    assert "it could not be built" in str(node.details(study[0])["results"])
    (node.folder / "cannot-build").unlink()
    node.act(study[0], "retry")
    node.wait_until(study[0], "delivered")
    assert len(pacs.of(study[0])) == 6
    wait_for(lambda: not node.alerts())


def test_an_alert_stands_until_it_is_dismissed(node, pacs):
    node.send([image := images.study(PatientID="WRONG")[L_CC]])
    node.wait_until(image, "delivered")
    node.send([changed(image, PatientID="RIGHT")])
    status = dicomnode("status", "--config", node.config)
    assert (status.returncode, "under another patient" in status.stdout, "WRONG" in status.stdout) == (1, True, False)
    assert "dicomnode_alerts 1.0" in requests.get(f"{node.url}/metrics").text
    assert "WRONG" in [study["patient_id"] for study in node.api("studies", params={"trouble": True}).json()]
    assert "Dismissed: Study" in dicomnode("dismiss", "--config", node.config).stdout
    assert node.alerts() == ""
