"""Choosing the engine for a network. All compute in full precision, so that the marks are the same on any device."""

from dicomnode.inference.batching import BatchingEngine
from dicomnode.inference.model_files import ModelFiles
from dicomnode.inference.onnx_engine import OnnxEngine, graph_path
from dicomnode.inference.predictor import Engine


def load_engine(files: ModelFiles, device: str, threads: int | None = None, in_pytorch: bool = False) -> Engine:
    if device == "cpu" and not in_pytorch and graph_path(files.settings.architecture).exists():
        return OnnxEngine(files, threads)

    import torch

    from dicomnode.inference.torch_engine import TorchEngine, load_network

    if threads:
        torch.set_num_threads(threads)
    engine = TorchEngine(load_network(files), torch.device(device))
    return engine if device == "cpu" else BatchingEngine(engine)
