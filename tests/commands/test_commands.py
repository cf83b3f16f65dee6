import csv
import json
import signal
import subprocess
import sys

import psutil
import pydicom
import pytest
from PIL import Image
from pydicom import uid

from dicomnode.config import load_config
from tests.harness import images, judges
from tests.harness.images import L_CC
from tests.harness.node import Node, peer
from tests.harness.ports import free_port
from tests.harness.programs import DICOMNODE, dicomnode, have_ended, wait_for


def test_help_imports_nothing_heavy():
    loaded = "import sys, dicomnode.cli.main; print({'torch', 'numpy', 'pydicom', 'sqlalchemy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", loaded], text=True).strip() == "set()"
    assert "not a medical device" in dicomnode("--help").stdout


def test_ctrl_c_ends_analyze_and_its_workers_and_blames_no_image(tmp_path):
    images.save([image for _ in range(8) for image in images.study()], tmp_path / "in")
    command = [*DICOMNODE, "analyze", tmp_path / "in", "--out", tmp_path / "out"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: any(tmp_path.glob("out/*/*.png")))
        children = process.children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[1].strip(), process.returncode) == ("", 130)
    wait_for(lambda: have_ended(children))


def test_analyze_writes_results_and_accounts_for_every_file(tmp_path):
    study, other = images.study(), images.study()[L_CC]
    copy = images.encoded(study[0], uid.JPEGLSLossless)
    blank = images.with_pixels(other, images.pixels(other) * 0)
    images.save([*study, images.raw_twin(study[L_CC]), copy, blank], tmp_path / "in/deep")
    (tmp_path / "in/notes.txt").write_text("hello")
    done = dicomnode("analyze", tmp_path / "in", "--out", tmp_path / "out", "--json")
    assert done.returncode == 1
    assert len(json.loads(done.stdout)["skipped"]) == 2
    folder = tmp_path / "out" / study[0].StudyInstanceUID
    findings = json.loads((folder / "findings.json").read_text())
    [left_cc] = [image for image in findings["images"] if image["sop_uid"] == study[L_CC].SOPInstanceUID]
    column, row = map(int, left_cc["candidates"][0]["centre"])
    assert judges.segments(pydicom.dcmread(folder / "seg-L-CC.dcm"))["Candidate 1"][row, column]
    assert (255, 190, 0) in {colour for _, colour in Image.open(folder / "overlay-L-CC.png").getcolors(10**6)}
    assert (len(list(folder.glob("*.dcm"))), len(list(folder.glob("*.png")))) == (6, 4)
    assert judges.summary_code(pydicom.dcmread(tmp_path / "out" / other.StudyInstanceUID / "cad_sr.dcm")) == "111245"


def test_the_python_api_gives_findings_and_objects(analyzer, tmp_path):
    images.save(images.study(), tmp_path)
    [result] = analyzer.analyze(tmp_path, operating_point="specific")
    assert {image["laterality"] for image in result.findings["images"] if image["candidates"]} == {"L"}
    assert sorted(each.Modality for each in result.datasets(["cad_sr", "gsps"])) == ["PR", "SR"]
    assert result.picture().mode == "RGB"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["analyze", "nowhere", "--out", "x"], "no file or folder"),
        (["analyze", ".", "--out", "x", "--device", "gpu"], "device"),
        (["serve"], "dicomnode init"),
        (["init", "--peer", "pacs"], "TITLE@HOST:PORT"),
        (["train", "lesion", "--data", "none.csv"], "cannot read"),
    ],
)
def test_a_mistake_gets_a_message_and_exit_code_2(tmp_path, arguments, words):
    done = dicomnode(*arguments, cwd=tmp_path)
    assert done.returncode == 2
    assert words in done.stderr


def test_init_writes_a_working_config_and_check_says_what_to_mend(tmp_path, pacs, monkeypatch):
    assert "password" in dicomnode("init", "--peer", f"ARCHIVE@127.0.0.1:{pacs.port}", cwd=tmp_path).stdout
    assert load_config(tmp_path / "config.toml").peers[0].ae_title == "ARCHIVE"
    assert dicomnode("init", cwd=tmp_path).returncode == 2
    monkeypatch.setenv("DICOMNODE_NODE__PORT", str(free_port()))
    monkeypatch.setenv("DICOMNODE_WEB__PORT", str(pacs.port))
    done = dicomnode("check", "--json", cwd=tmp_path)
    [failed] = [check for check in json.loads(done.stdout)["checks"] if not check["ok"]]
    assert (done.returncode, failed["name"]) == (1, "web port")
    assert failed["mend"]
    assert not json.loads(dicomnode("status", "--json", cwd=tmp_path).stdout)["running"]


def test_send_and_check_on_a_running_node_with_json_logs(tmp_path, pacs):
    with Node(tmp_path, [peer(pacs.port)], node={"log_format": "json"}) as node:
        study = images.study()
        images.save(study, tmp_path / "study")
        assert "stored 4 of 4" in dicomnode("send", tmp_path / "study", "--config", node.config).stdout
        assert "rejected" in dicomnode("send", tmp_path / "study", "--config", node.config, "--calling", "X").stderr
        node.wait_until(study[0], "delivered")
        assert dicomnode("check", "--config", node.config).returncode == 0
        assert {json.loads(line)["level"] for line in node.log().splitlines()} == {"INFO", "WARNING"}


def test_analyze_keeps_one_table_of_exams_and_takes_a_number_as_its_point(tmp_path):
    for name, point in (("=first", "0.999"), ("second", "screening")):
        images.save(images.study(AccessionNumber=name, StationName="ROOM1")[:2], tmp_path / name)
        assert (
            dicomnode("analyze", tmp_path / name, "--out", tmp_path / "out", "--operating-point", point).returncode == 0
        )
    with (tmp_path / "out/exams.csv").open() as file:
        rows = {row["accession"]: row for row in csv.DictReader(file)}
    names = ("operating_point", "marks", "missing_views", "device", "patient_id")
    assert {accession: [row[name] for name in names] for accession, row in rows.items()} == {
        "'=first": ["0.999", "0", "R MLO, L MLO", "ROOM1", "PHANTOM"],
        "second": ["screening", "1", "R MLO, L MLO", "ROOM1", "PHANTOM"],
    }
    assert "between 0 and 1" in dicomnode("analyze", tmp_path, "--out", tmp_path, "--operating-point", "40").stderr
