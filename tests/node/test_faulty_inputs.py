"""Forms of one real mammogram that were once misread or refused, through `serve` and `analyze`."""

import json
import re
import subprocess
import sys

import cv2
import numpy as np
import pydicom
import pynetdicom
import pytest
from pynetdicom import build_context

from tests.harness import judges, scu
from tests.harness.images import SHARED
from tests.harness.programs import dicomnode

SCRIPT = SHARED / "faulty_inputs.py"
pytestmark = pytest.mark.skipif(not SCRIPT.is_file(), reason="there is no ../shared/faulty_inputs.py")


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """The folder, each file's header, and where the mass is."""
    folder = tmp_path_factory.mktemp("faulty")
    printed = subprocess.check_output([sys.executable, SCRIPT, folder], text=True)
    headers = {path: pydicom.dcmread(path, stop_before_pixels=True) for path in sorted(folder.glob("*/*.dcm"))}
    assert {path.parent.name for path in headers} == {"right", "right-or-named"}
    return folder, headers, tuple(map(int, re.search(r"column (\d+), row (\d+)", printed).groups()))


def is_as_stated(path, report, mass):
    outlines = [judges.points(item).astype(np.float32) for item in judges.find(report, "111041")]
    is_marked = any(cv2.pointPolygonTest(outline, mass, False) >= 0 for outline in outlines)
    is_named = judges.summary_code(report) == "111245" and "NOT ANALYSED: L MLO" in judges.statements(report)
    return is_marked or (is_named and path.parent.name == "right-or-named")


def test_serve_gives_every_file_its_stated_result(node, pacs, written, monkeypatch):
    monkeypatch.setattr(pynetdicom._config, "STORE_SEND_CHUNKED_DATASET", True)  # the file's bytes as they are
    _, headers, mass = written
    for path, header in headers.items():
        context = build_context(header.file_meta.MediaStorageSOPClassUID, header.file_meta.TransferSyntaxUID)
        with scu.association(node.port, contexts=[context]) as opened:
            opened.send_c_store(path)
    wrong = []
    for path, header in headers.items():
        node.wait_until(header, "delivered")
        [report] = judges.cad_reports(pacs.of(header))
        if not is_as_stated(path, report, mass):
            wrong.append(path.name)
    assert wrong == []


def test_analyze_gives_every_file_its_stated_result(written, tmp_path):
    folder, headers, mass = written
    done = dicomnode("analyze", folder, "--out", tmp_path, "--output", "cad_sr", "--workers", 1, "--json")
    assert [json.loads(done.stdout)[key] for key in ("skipped", "unreadable")] == [{}, {}]
    reports = {path: pydicom.dcmread(tmp_path / each.StudyInstanceUID / "cad_sr.dcm") for path, each in headers.items()}
    assert [path.name for path, report in reports.items() if not is_as_stated(path, report, mass)] == []
