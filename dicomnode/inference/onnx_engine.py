"""Running a network in ONNX Runtime, which is the faster one on a CPU, and starts without PyTorch."""

import os
from pathlib import Path

import numpy as np
import safetensors.numpy

from dicomnode.inference.model_files import ModelFiles
from dicomnode.inference.settings import Architecture


def graph_path(architecture: Architecture) -> Path:
    """Graphs hold no weights, so they serve a site's models too. `make graphs` writes them."""
    head = architecture.maps if architecture.has_decoder else "alone"
    return Path(__file__).with_name("graphs") / f"{architecture.encoder}-{head}.onnx"


def weights_of(files: ModelFiles) -> dict[str, np.ndarray]:
    """All but batch norm's counters."""
    stored = safetensors.numpy.load(files.weights)
    return {name: values.astype(np.float32) for name, values in stored.items() if values.dtype.kind == "f"}


class OnnxEngine:
    name = "float32, ONNX Runtime"

    def __init__(self, files: ModelFiles, threads: int | None = None) -> None:
        """By default it has a thread for each core."""
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # its builds report to their maker unless this precedes the import
        import onnxruntime

        weights = weights_of(files)
        values = list(map(onnxruntime.OrtValue.ortvalue_from_numpy, weights.values()))
        options = onnxruntime.SessionOptions()
        options.add_external_initializers(list(weights), values)
        options.intra_op_num_threads = threads or 0
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_mem_pattern = False  # it keeps a plan for every shape
        options.enable_cpu_mem_arena = False  # each network would keep the most memory that it ever needed
        graph = graph_path(files.settings.architecture).read_bytes()
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"images": batch})[0]
