"""Data folders that earlier releases really wrote, from their own code in the project's history."""

import io
import shutil
import sqlite3
import subprocess
import tarfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
import requests
from pydicom import uid

from dicomnode.ledger.schema import VERSION
from tests.harness import images, judges
from tests.harness.images import L_CC, L_MLO, R_CC, R_MLO, another
from tests.harness.node import Node, peer
from tests.harness.pacs import MockPacs
from tests.harness.ports import free_port
from tests.harness.programs import dicomnode, wait_for

RELEASES = {"0.1.0": "7af0fe3", "0.2.0": "88d06de"}


def checkout(commit, folder):
    archive = subprocess.run(["git", "archive", commit], cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip("this copy lacks the project's history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


def query(node, statement):
    with closing(sqlite3.connect(node.folder / "data/ledger.sqlite", timeout=30)) as connection, connection:
        return connection.execute(statement).fetchall()


def marks(findings):
    return sorted((each["centre"], each["certainty"]) for image in findings["images"] for each in image["candidates"])


@pytest.mark.parametrize("release", RELEASES)
def test_a_data_folder_with_work_of_every_kind_opens_whole_and_finishes_it(tmp_path, monkeypatch, pacs, release):
    old, late_port = checkout(RELEASES[release], tmp_path / "old"), free_port()
    purged, done, owed, still_open, queued = studies = [images.study(IssuerOfPatientID="A") for _ in range(5)]
    peers = [peer(pacs.port), peer(late_port, "DOWN")]
    node = Node(tmp_path / "node", peers, node={"quiet_seconds": 600})

    with monkeypatch.context() as patch:
        patch.chdir(old)
        patch.setenv("PYTHONPATH", str(old))
        assert release in dicomnode("--version").stdout
        token = {"Authorization": f"Bearer {dicomnode('token', 'old', '--config', node.config).stdout.strip()}"}
        node.settings["node"]["keep_days"] = 1 / 86400
        node.set_peers(peers)
        with node:
            node.send(purged)
            wait_for(lambda: len(pacs.of(purged[0])) == 6 and not query(node, "SELECT id FROM studies"))
        del node.settings["node"]["keep_days"]
        node.set_peers(peers)
        with node:
            node.send(done)
            node.send(owed, title="DOWN")
            node.send([still_open[L_CC], still_open[L_MLO]])
            wait_for(
                lambda: Counter(query(node, "SELECT state FROM deliveries")) == {("delivered",): 8, ("waiting",): 6}
            )
            wait_for(lambda: not query(node, "SELECT id FROM results WHERE state = 'pending'"))
            reported = requests.get(f"{node.url}/api/studies/2", headers=token).json()["findings"]
            [worker] = node.workers()
            worker.suspend()
            node.send(queued)
            patch.undo()
            assert "an older release is serving" in dicomnode("status", "--config", node.config).stderr
            node.kill()
            worker.kill()
    owed_uids = {sop_uid for (sop_uid,) in query(node, "SELECT sop_uid FROM results WHERE study_id = 3")}

    shutil.copytree(old / "models", node.folder / "models")
    node.settings["analysis"]["models"] = "models"
    node.set_peers(peers)
    with node, MockPacs(late_port) as late:
        assert query(node, "SELECT version_num FROM alembic_version") == [(VERSION,)]
        assert query(node, "PRAGMA foreign_key_check") == []
        assert (
            marks(requests.get(f"{node.url}/api/studies/2", headers=token).json()["findings"]) == marks(reported) != []
        )
        assert (
            len(node.api("studies", params={"q": "phantom"}).json())
            == len(node.api("studies", params={"q": "demo"}).json())
            == 4
        )
        assert wait_for(lambda: node.api("exams", params={"q": done[0].StudyInstanceUID}).json())[0]["marks"] == 2
        node.send([still_open[R_CC], still_open[R_MLO]])
        node.send([images.encoded(image, uid.JPEGLSLossless) for image in (*purged, *done)])
        for study in studies:
            node.wait_until(study[0], "delivered")
        assert {result.SOPInstanceUID for result in late.received} == owed_uids
        assert [len(pacs.of(study[0])) for study in studies] == [6, 6, 0, 6, 6]
        assert judges.library(judges.cad_reports(pacs.of(still_open[0]))[0]) == {
            each.SOPInstanceUID for each in still_open
        }

        node.act(done[0], "resend")
        assert len({result.SOPInstanceUID for result in pacs.await_results(done[0], 12)}) == 6
        node.send([another(image) for image in purged])
        first, second = wait_for(lambda: len(found := judges.cad_reports(pacs.of(purged[0]))) == 2 and found)
        [series] = second.PredecessorDocumentsSequence[0].ReferencedSeriesSequence
        assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == first.SOPInstanceUID
        assert (node.orphans(), node.alerts()) == (set(), "")
