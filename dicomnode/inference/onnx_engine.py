"""Running a network in ONNX Runtime, which is the faster one in fp32 on a CPU."""

import os
from pathlib import Path

import numpy as np
import torch

from dicomnode.inference.settings import Architecture
from dicomnode.inference.torch_engine import folded
from dicomnode.inference.unet import SIZE_MULTIPLE, Network


def graph_path(architecture: Architecture) -> Path:
    """Graphs hold no weights, so they serve a site's models too. `make graphs` writes them."""
    head = architecture.maps if architecture.has_decoder else "alone"
    return Path(__file__).with_name("graphs") / f"{architecture.encoder}-{head}.onnx"


class OnnxEngine:
    name = "float32, ONNX Runtime"
    size_multiple = SIZE_MULTIPLE

    def __init__(self, network: Network, graph: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # its builds report to their maker unless this precedes the import
        import onnxruntime

        weights = {name: tensor.contiguous().numpy() for name, tensor in folded(network).state_dict().items()}
        values = list(map(onnxruntime.OrtValue.ortvalue_from_numpy, weights.values()))
        options = onnxruntime.SessionOptions()
        options.add_external_initializers(list(weights), values)
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_mem_pattern = False  # it keeps a plan for every shape
        self._session = onnxruntime.InferenceSession(graph.read_bytes(), options, providers=["CPUExecutionProvider"])

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"images": batch})[0]
