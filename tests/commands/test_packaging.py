import json
import re
import shlex
import subprocess
import sys
import urllib.request
from pathlib import Path

import pydicom
import pytest

from dicomnode.config import load_config
from docs import conformance, states
from docs.generated import with_blocks
from tests.harness import judges
from tests.harness.certificates import certificate
from tests.harness.node import Node
from tests.harness.programs import dicomnode, run

ROOT = Path(__file__).parents[2]


def test_a_built_wheel_runs_the_demo_and_serves_outside_the_checkout(tmp_path, monkeypatch):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, ROOT], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--target", tmp_path / "site", *tmp_path.glob("*.whl")], check=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.chdir(tmp_path)
    where = "from dicomnode.shipped import SHIPPED_MODELS; print(SHIPPED_MODELS)"
    assert str(tmp_path) in subprocess.check_output([sys.executable, "-c", where], text=True)

    assert dicomnode("demo", "--out", "demo").returncode == 0
    labels = {
        path.stem: {label.rstrip(" 12") for label in judges.segments(pydicom.dcmread(path))}
        for path in tmp_path.glob("demo/results/*segments*")
    }
    assert labels == {
        "CAD-segments-R-CC": {"No marks"},
        "CAD-segments-L-CC": {"Candidate", "Calcifications"},
        "CAD-segments-R-MLO": {"Pectoral muscle"},
        "CAD-segments-L-MLO": {"Pectoral muscle", "Candidate", "Calcifications"},
    }
    assert dicomnode("init").returncode == 0
    with Node(tmp_path, []) as node:
        for path in ("login", "static/console.css", "readyz"):
            assert urllib.request.urlopen(f"{node.url}/{path}").status == 200


def test_the_systemd_unit_is_valid_and_hardened(tmp_path):
    unit = tmp_path / "dicomnode.service"
    unit.write_text((ROOT / "deploy/dicomnode.service").read_text().replace("/opt/dicomnode", sys.prefix))
    assert unit.name not in run("systemd-analyze", "verify", unit).stderr
    run("systemd-analyze", "security", "--offline=true", "--threshold=25", unit)


def test_the_unit_loads_cudas_module_outside_its_confinement(tmp_path):
    [command] = re.findall(r"ExecStartPre=-\+(.*)", (ROOT / "deploy/dicomnode.service").read_text())
    (stand_in := tmp_path / "nvidia-modprobe").write_text('#!/bin/sh\necho "$@"')
    stand_in.chmod(0o755)
    assert subprocess.check_output(shlex.split(command), env={"PATH": tmp_path}, text=True).endswith("-u -c=0\n")


def test_the_containers_health_check_works_with_a_certificate(tmp_path):
    [command] = re.findall(r"HEALTHCHECK.* CMD (.*)", (ROOT / "deploy/Dockerfile").read_text())
    public, private = certificate(tmp_path, "web")
    with Node(tmp_path, [], web={"certificate": public, "private_key": private}) as node:
        assert dicomnode(*json.loads(command)[1:], "--config", node.config).returncode == 0
    assert dicomnode(*json.loads(command)[1:], "--config", node.config).returncode == 1


def test_the_alert_rules_are_valid_and_use_metrics_that_exist():
    run("promtool", "check", "rules", ROOT / "deploy/alerts.yaml")
    source = (ROOT / "dicomnode/web/monitoring.py").read_text()
    names = re.findall(r"dicomnode_(\w+)", (ROOT / "deploy/alerts.yaml").read_text())
    assert [name for name in names if f'"{name}"' not in source] == []


def test_the_containers_config_loads_with_its_environment(monkeypatch):
    for name, value in re.findall(r"(DICOMNODE_\w+)=(\S+)", (ROOT / "deploy/Dockerfile").read_text()):
        monkeypatch.setenv(name, value)
    config = load_config(ROOT / "deploy/container.toml")
    assert (config.node.host, config.node.data_dir, config.peers[0].host) == ("0.0.0.0", Path("/data"), "orthanc")


@pytest.mark.parametrize("module", [conformance, states])
def test_the_pages_that_are_written_from_the_code_are_up_to_date(module):
    page = Path(module.__file__).with_suffix(".md").read_text()
    assert with_blocks(page, module.BLOCKS) == page, f"run `python -m {module.__name__}`"
