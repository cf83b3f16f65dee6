"""Choosing the engine for a network."""

import torch

from dicomnode.inference.batching import BatchingEngine
from dicomnode.inference.devices import fastest_precision
from dicomnode.inference.model_files import ModelFiles
from dicomnode.inference.onnx_engine import OnnxEngine, graph_path
from dicomnode.inference.predictor import Engine
from dicomnode.inference.torch_engine import TorchEngine, load_network


def load_engine(files: ModelFiles, device: torch.device, precision: torch.dtype | None) -> Engine:
    """The fastest one or, if a precision is asked for, PyTorch."""
    network, graph = load_network(files), graph_path(files.settings.architecture)
    if device.type == "cuda":
        return BatchingEngine(TorchEngine(network, device, precision), shapes_vary=not files.settings.input_size)
    if not precision and fastest_precision(device) == torch.float32 and graph.exists():
        return OnnxEngine(network, graph)
    return TorchEngine(network, device, precision)
