"""Faults of a GPU, injected into real processes on the CPU."""

import os

import pytest
import requests

from dicomnode.errors import Unavailable
from dicomnode.ledger.schema import Image
from dicomnode.workers import gpu_service
from tests.harness import images
from tests.harness.node import Node, peer
from tests.harness.programs import dicomnode, wait_for

OLD_DRIVER = """
import sys
if sys.argv[0] == "-m" or "dicomnode.workers.child" in " ".join(sys.orig_argv):
    from dicomnode.inference import devices

    def start_cuda(start=devices._start_cuda):
        import torch

        def init():
            raise RuntimeError("The NVIDIA driver on your system is too old")

        torch.cuda.device_count, torch.cuda.init = lambda: 1, init
        return start()

    devices._has_a_driver, devices._start_cuda = lambda: True, start_cuda
"""
NO_MEMORY = """
import os, sys
if "dicomnode.workers.child" in " ".join(sys.orig_argv):
    from dicomnode.analyses.detector import Detector
    from dicomnode.errors import DeviceFull

    def find(self, prepared, find=Detector.find):
        if os.path.exists(os.path.dirname(__file__) + "/full"):
            raise DeviceFull("cuda:0 is out of memory")
        return find(self, prepared)

    Detector.find = find
"""


def faulty_node(folder, fault, peers, **analysis):
    (folder / "sitecustomize.py").write_text(fault)
    node = Node(folder, peers, analysis=analysis)
    node.environment = {"PYTHONPATH": str(folder)}
    return node


def test_a_gpu_that_cuda_cannot_start_fails_the_check_and_auto_says_why_it_takes_the_cpu(tmp_path):
    node = faulty_node(tmp_path, OLD_DRIVER, [], device="auto")
    checked = dicomnode("check", "--config", node.config, env=os.environ | node.environment).stdout
    assert "FAIL device: CUDA does not start: The NVIDIA driver on your system is too old" in checked
    with node:
        assert "driver on your system is too old" in node.alerts() and "too old" in node.log()
        assert node.api("status").json()["ready"]


def test_a_gpu_that_cannot_run_the_networks_keeps_cudas_message(monkeypatch):
    def without_kernels(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available")

    monkeypatch.setattr("dicomnode.analyses.detector.Detector.__init__", without_kernels)
    with pytest.raises(Unavailable, match="cuda:0 cannot run the networks: CUDA error: no kernel image"):
        gpu_service.start(None, "cuda:0", "", b"")


def test_a_full_gpu_makes_the_node_not_ready_and_costs_no_attempt(tmp_path, pacs):
    (tmp_path / "full").touch()
    with faulty_node(tmp_path, NO_MEMORY, [peer(pacs.port)], attempts=1) as node:
        node.send(study := images.study())
        wait_for(lambda: not requests.get(f"{node.url}/readyz").ok and "out of memory" in node.alerts())
        wait_for(lambda: "an image waits 2 s" in node.log())
        (tmp_path / "full").unlink()
        node.wait_until(study[0], "delivered")
        assert {(image.state, image.attempts) for image in node.rows(Image)} == {("analysed", 0)}
