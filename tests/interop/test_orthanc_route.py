"""The shipped Lua script in a real Orthanc, with a stand-in for the node that can misbehave."""

import time
from contextlib import contextmanager

import pytest
import requests
from pydicom import uid

from dicomnode import MANUFACTURER
from tests.harness import images
from tests.harness.images import another
from tests.harness.pacs import ROUTING_SCRIPT, MockPacs, Orthanc
from tests.harness.ports import free_port
from tests.harness.programs import wait_for

CR, DX, CAPTURE = (
    uid.ComputedRadiographyImageStorage,
    uid.DigitalXRayImageStorageForPresentation,
    uid.SecondaryCaptureImageStorage,
)
KEY_OBJECTS, TOMOSYNTHESIS = uid.KeyObjectSelectionDocumentStorage, uid.BreastTomosynthesisImageStorage
CLASSES = (
    uid.DigitalMammographyXRayImageStorageForPresentation,
    CR,
    DX,
    CAPTURE,
    KEY_OBJECTS,
    TOMOSYNTHESIS,
    uid.CTImageStorage,
)
TINY = (150, 113)


class Route:
    def __init__(self, folder):
        self.orthanc, self.node_port = Orthanc(folder), free_port()

    def orthanc_running(self, scripts=(ROUTING_SCRIPT,), **settings):
        modalities = {"dicomnode": ["MAMMOCAD", "127.0.0.1", self.node_port]}
        return self.orthanc.running(
            LuaScripts=list(map(str, scripts)), DicomModalities=modalities, DicomAssociationCloseDelay=1, **settings
        )

    @contextmanager
    def node_running(self):
        with MockPacs(self.node_port, classes=CLASSES) as node:
            yield node

    def waiting(self):
        path = self.orthanc.folder / "storage/route-to-dicomnode.queue"
        return len(path.read_text().splitlines()) - 1 if path.exists() else -1

    def await_failed_try(self):
        wait_for(lambda: "connecting to AET" in self.orthanc.log())

    def await_all_sent(self, node, expected):
        wait_for(lambda: uids(node.received) >= uids(expected) and self.waiting() == 0)
        assert uids(node.received) == uids(expected)


@pytest.fixture
def route(tmp_path):
    made = Route(tmp_path)
    yield made
    print(made.orthanc.log()[-4000:])


def uids(instances):
    return {instance.SOPInstanceUID for instance in instances}


def test_a_study_goes_promptly_once_and_over_one_association(route):
    study, associations = [*images.study(TINY)], set()
    study += map(another, study[:4])
    with route.node_running() as node, route.orthanc_running() as orthanc:
        node.misbehave = lambda event: associations.add(event.assoc)
        orthanc.upload(study)
        wait_for(lambda: len(node.received) == 8, seconds=5)
        route.await_all_sent(node, study)
        assert (len(node.received), len(associations)) == (8, 1)
        orthanc.upload(study[:1])  # an admin sends it to Orthanc again
        wait_for(lambda: len(node.received) == 9)


def test_only_what_the_node_uses_is_forwarded(route):
    view = images.changed(images.study(TINY)[0], Manufacturer="A vendor", BodyPartExamined=None)

    def note(code):
        return another(view, SOPClassUID=KEY_OBJECTS, Modality="KO", ConceptNameCodeSequence=images.code(code, "DCM"))

    unwanted = [
        another(view, SOPClassUID=CR, Modality="CR", BodyPartExamined="CHEST"),
        another(view, SOPClassUID=DX, Modality="DX"),
        another(view, SOPClassUID=uid.CTImageStorage, Modality="CT", BodyPartExamined="BREAST"),
        another(view, SOPClassUID=CAPTURE, Manufacturer=MANUFACTURER),
        note("113000"),  # of interest
    ]
    wanted = [
        view,
        another(view, SOPClassUID=CR),
        another(view, SOPClassUID=DX, Modality="DX", BodyPartExamined="BREAST"),
        another(view, SOPClassUID=CAPTURE),
        another(view, SOPClassUID=TOMOSYNTHESIS),
        note("113001"),  # rejected for quality reasons
    ]
    with route.node_running() as node, route.orthanc_running() as orthanc:
        orthanc.upload(unwanted + wanted)
        route.await_all_sent(node, wanted)


def test_it_catches_up_unprompted_when_the_node_returns_and_orthanc_answers_meanwhile(route):
    kept, deleted = images.study(TINY), images.study(TINY)
    # Orthanc before 1.11.1 ignores this setting, and the script must not wait for a heartbeat there.
    with route.orthanc_running(LuaHeartBeatPeriod=1) as orthanc:
        study_id = orthanc.upload(deleted)
        orthanc.upload(kept)
        route.await_failed_try()
        assert requests.delete(f"{orthanc.url}/studies/{study_id}").ok
        began = time.monotonic()
        assert all(orthanc.get("system").ok for _ in range(5))
        assert time.monotonic() - began < 3
        with route.node_running() as node:
            route.await_all_sent(node, kept)
    assert orthanc.log().count("connecting to AET") < 10


def test_what_waits_survives_a_stop_and_a_kill_of_orthanc(route):
    first, second = images.study(TINY), images.study(TINY)
    with route.orthanc_running() as orthanc:
        orthanc.upload(first)
        wait_for(lambda: route.waiting() == 4)
        orthanc.process.terminate()
        assert orthanc.process.wait(10) == 0
    with route.orthanc_running() as orthanc:
        orthanc.upload(second)
    with route.orthanc_running():
        route.await_failed_try()
        with route.node_running() as node:
            route.await_all_sent(node, first + second)


def test_the_old_archive_is_left_alone_and_what_the_script_missed_since_is_sent(route):
    old, live, missed = (images.study(TINY) for _ in range(3))
    with route.node_running() as node:
        with route.orthanc_running(scripts=[]) as orthanc:
            orthanc.upload(old)
        with route.orthanc_running() as orthanc:
            orthanc.upload(live)
            route.await_all_sent(node, live)
        with route.orthanc_running(scripts=[]) as orthanc:  # as if it was killed between storing and the callback
            orthanc.upload(missed)
        with route.orthanc_running():
            route.await_all_sent(node, live + missed)


def test_bad_instances_hold_up_no_others_and_go_once_they_can(route):
    bad, good = images.study(TINY), images.study(TINY)
    good.append(another(bad[0]))
    refused, aborted, too_large, lost = (image.SOPInstanceUID for image in bad)

    def misbehave(event):
        if event.request.AffectedSOPInstanceUID == aborted:
            event.assoc.abort()
        return {refused: 0xC000, aborted: 0xC211, too_large: 0xA700}.get(event.request.AffectedSOPInstanceUID)

    with route.orthanc_running(MaximumStorageCacheSize=0) as orthanc:
        orthanc.upload(bad + good)
        [file] = (path for path in orthanc.folder.glob("storage/*/*/*") if lost.encode() in path.read_bytes())
        aside = file.rename(orthanc.folder / "aside")
        with route.node_running() as node:
            node.misbehave = misbehave
            wait_for(lambda: uids(node.received) == uids(good) and route.waiting() == 3)
            aside.rename(file)
            node.misbehave = None
            route.await_all_sent(node, good + bad[1:])


def test_with_a_heartbeat_it_retries_on_the_beat(route, tmp_path):
    """Debian's Orthanc has no heartbeat, so the test gives the beats, and a script gives a later version."""
    (later_version := tmp_path / "version.lua").write_text(
        """local get = RestApiGet
        function RestApiGet(uri) return uri == "/system" and '{"Version": "1.12.0"}' or get(uri) end"""
    )
    study = images.study(TINY)
    with route.orthanc_running(
        [later_version, ROUTING_SCRIPT], LuaHeartBeatPeriod=1, ExecuteLuaEnabled=True
    ) as orthanc:

        def beat():
            return requests.post(f"{orthanc.url}/tools/execute-script", "OnHeartBeat()").ok

        orthanc.upload(study)
        wait_for(lambda: beat() and "connecting to AET" in orthanc.log())
        with route.node_running() as node:
            wait_for(lambda: beat() and node.received)
            route.await_all_sent(node, study)
        assert all(job["Content"].get("InstancesCount") != 0 for job in orthanc.get("jobs?expand").json())  # no naps
