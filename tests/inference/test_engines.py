import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from dicomnode.analyses.model_set import read_models
from dicomnode.inference.onnx_engine import OnnxEngine
from dicomnode.inference.torch_engine import TorchEngine, load_network

SHIPPED = read_models(None)[1]


@pytest.mark.parametrize("task", SHIPPED)
def test_both_engines_give_the_maps_of_the_plain_network(task):
    """If ONNX Runtime alone differs, the graph is out of date: run `make graphs`."""
    network, rng = load_network(SHIPPED[task]).eval(), np.random.default_rng(0)
    engines = (
        TorchEngine(network, torch.device("cpu"), torch.float32),
        OnnxEngine(SHIPPED[task], threads=1),
    )
    for shape in ((1, 1, 32, 32), (3, 1, 96, 64), (1, 1, 256, 288)):
        batch = rng.standard_normal(shape, np.float32)
        plain = network(torch.from_numpy(batch)).detach().numpy()
        assert all(np.allclose(engine(batch), plain, atol=2e-3) for engine in engines)


def test_a_cpu_worker_imports_no_pytorch_and_keeps_no_telemetry(tmp_path):
    """With telemetry on, a device identifier and a queue of events appear in the user's cache."""
    run = "import sys; from dicomnode.workers import tasks; tasks.load_shared(None, True); "
    run += "assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", run], env={"HOME": tmp_path, "PATH": os.defpath}, check=True)
    assert not list(tmp_path.iterdir())


def test_the_nodes_own_process_imports_no_large_library_that_only_workers_need():
    run = "import sys, dicomnode.web.server; assert not {'torch', 'highdicom', 'pydicom.sr'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", run], check=True)
