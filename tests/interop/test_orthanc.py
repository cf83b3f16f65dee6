import json
from collections import Counter

import pytest

from dicomnode.ledger.schema import Delivery
from tests.harness import images
from tests.harness.node import Node, peer
from tests.harness.pacs import ROUTING_SCRIPT, Orthanc, with_dicomweb
from tests.harness.programs import dicomnode, wait_for

TOKEN = "a token for this test"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with Node(tmp_path_factory.mktemp("node"), []) as running:
        yield running


@pytest.fixture
def orthanc(tmp_path):
    return Orthanc(tmp_path)


def knowing(node):
    return {"DicomModalities": {"dicomnode": ["MAMMOCAD", "127.0.0.1", node.port]}, "DicomAssociationCloseDelay": 1}


def modalities(orthanc, study_id):
    return Counter(instance.Modality for instance in orthanc.instances(study_id))


@pytest.mark.parametrize("routes_everything", [False, True])
def test_orthanc_routes_a_study_and_files_its_results_with_no_loop(node, orthanc, tmp_path, routes_everything):
    script = tmp_path / "everything.lua"
    script.write_text("function OnStoredInstance(id) SendToModality(id, 'dicomnode') end")
    node.apply_peers([peer(orthanc.port, "ORTHANC", outputs=["seg", "cad_sr", "measurement_sr", "gsps", "capture"])])
    with orthanc.running(LuaScripts=[str(script if routes_everything else ROUTING_SCRIPT)], **knowing(node)):
        study = images.study(SpecificCharacterSet="ISO_IR 100", PatientName="Müller^Åse", PatientID="Ü1")
        study_id = orthanc.upload(study)
        node.wait_until(study[0], "delivered")
        wait_for(lambda: len(node.details(study[0])["images"]) == (12 if routes_everything else 4))
        assert modalities(orthanc, study_id) == {"MG": 4, "SEG": 4, "SR": 2, "PR": 1, "OT": 1}
        assert len(orthanc.get("patients").json()) == len(orthanc.get("studies").json()) == 1
        details = node.details(study[0])
        assert (details["progress"], len(details["results"])) == ("delivered", 8)


def test_the_shipped_route_loses_nothing_when_both_sides_are_killed(node, orthanc):
    node.apply_peers([peer(orthanc.port, "ORTHANC")])
    settings, study = {"LuaScripts": [str(ROUTING_SCRIPT)], **knowing(node)}, images.study()
    node.kill()
    with orthanc.running(**settings):
        study_id = orthanc.upload(study)
    with orthanc.running(**settings):
        node.start()
        node.wait_until(study[0], "delivered")
        assert modalities(orthanc, study_id) == {"MG": 4, "SEG": 4, "SR": 2}


def test_storage_commitment(node, orthanc):
    node.apply_peers([peer(orthanc.port, "ORTHANC", storage_commitment=True)])
    with orthanc.running(**knowing(node)):
        study = images.study()
        node.send(study, title="ORTHANC")
        node.wait_until(study[0], "delivered")
        assert sum(event["action"] == "committed to" for event in node.details(study[0])["timeline"]) == 6


def test_an_object_that_the_archive_dropped_is_not_delivered_until_it_commits(node, orthanc, tmp_path):
    script = tmp_path / "drop.lua"
    script.write_text("function ReceivedInstanceFilter(dicom) return dicom.Modality ~= 'SEG' end")
    node.apply_peers([peer(orthanc.port, "ORTHANC", storage_commitment=True)])
    study = images.study()
    with orthanc.running(LuaScripts=[str(script)], **knowing(node)):
        node.send(study, title="ORTHANC")
        wait_for(lambda: len(node.rows(Delivery, state="waiting", error="the peer did not commit to storing it")) == 4)
        assert node.progress(study[0]) != {"delivered"}
    with orthanc.running(**knowing(node)):
        wait_for(lambda: node.api(f"studies/{node.studies(study[0])[0]['id']}/resend", "POST").ok)
        node.wait_until(study[0], "delivered")
        assert orthanc.get("statistics").json()["CountInstances"] == 6


def test_dicomweb_in_both_directions(node, orthanc):
    node.apply_peers([peer(title="ORTHANC", token=TOKEN, stow_url=f"{orthanc.url}/dicom-web")])
    servers = {"node": {"Url": f"{node.url}/dicom-web/", "HttpHeaders": {"Authorization": f"Bearer {TOKEN}"}}}
    with orthanc.running(**with_dicomweb(Servers=servers)):
        study = images.study()
        study_id = orthanc.upload(study)
        orthanc.post("dicom-web/servers/node/stow", json={"Resources": [study_id]})
        node.wait_until(study[0], "delivered")
        assert modalities(orthanc, study_id) == {"MG": 4, "SEG": 4, "SR": 2}
        assert node.api("peers/ORTHANC/echo", "POST").json()["ok"]


@pytest.mark.parametrize("method", ["move", "get"])
def test_pull_sends_nothing_back_unless_asked(node, orthanc, method):
    node.apply_peers([peer(orthanc.port, "ORTHANC")])
    with orthanc.running(**knowing(node)):
        wanted, other = images.study(StudyDate="20240305"), images.study(StudyDate="20240401", AccessionNumber="A7")
        ids = [orthanc.upload(study) for study in (wanted, other)]
        common = ("pull", "ORTHANC", "--config", node.config, "--method", method, "--json")
        done = dicomnode(*common, "--date", "2024-03-01..2024-03-31")
        assert json.loads(done.stdout) == {"found": 1, "fetched": 1, "errors": {}}
        node.wait_until(wanted[0], "not sent")
        assert node.studies(wanted[0])[0]["views_analysed"] == 4
        assert dicomnode(*common, "--accession", "A7", "--send-results").returncode == 0
        node.wait_until(other[0], "delivered")
        assert [sum(modalities(orthanc, study_id).values()) for study_id in ids] == [4, 10]
