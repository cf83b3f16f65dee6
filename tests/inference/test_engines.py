import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from dicomnode.analyses.model_set import read_models
from dicomnode.inference.onnx_engine import OnnxEngine, graph_path
from dicomnode.inference.torch_engine import TorchEngine, load_network

SHIPPED = read_models(None)[1]


@pytest.mark.parametrize("task", SHIPPED)
def test_both_engines_give_the_maps_of_the_plain_network(task):
    """If ONNX Runtime alone differs, the graph is out of date: run `make graphs`."""
    network, rng = load_network(SHIPPED[task]).eval(), np.random.default_rng(0)
    engines = (
        TorchEngine(network, torch.device("cpu"), torch.float32),
        OnnxEngine(network, graph_path(SHIPPED[task].settings.architecture)),
    )
    for shape in ((1, 1, 32, 32), (3, 1, 96, 64), (1, 1, 256, 288)):
        batch = rng.standard_normal(shape, np.float32)
        plain = network(torch.from_numpy(batch)).detach().numpy()
        assert all(np.allclose(engine(batch), plain, atol=2e-3) for engine in engines)


def test_onnx_runtime_keeps_no_telemetry(tmp_path):
    """With it on, a device identifier and a queue of events appear in the user's cache."""
    run = "from dicomnode.inference import engines as e; e.fastest_precision = lambda _: e.torch.float32; "
    run += "from dicomnode.analyses.detector import Detector; Detector()"
    subprocess.run([sys.executable, "-c", run], env={"HOME": tmp_path, "PATH": os.defpath}, check=True)
    assert not list(tmp_path.iterdir())
