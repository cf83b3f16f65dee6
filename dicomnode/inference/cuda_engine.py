"""Running a network on a GPU, where launching its hundreds of small kernels takes longer than they do."""

import threading
from typing import NamedTuple

import torch
from torch import Tensor

from dicomnode.inference.torch_engine import TorchEngine
from dicomnode.inference.unet import Network

_MOST_RECORDED_PIXELS = 2**19  # in a larger batch, the kernels outlast their launches
_MOST_RECORDINGS = 256
_recording = threading.Lock()  # PyTorch allows one at a time in a process


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: Tensor
    outputs: Tensor


class CudaEngine(TorchEngine):
    """The launches for each shape are recorded as a CUDA graph, and replayed as one. Call it from one thread."""

    def __init__(self, network: Network, device: torch.device) -> None:
        super().__init__(network, device)
        self._stream = torch.cuda.Stream(device)  # so that the networks run side by side
        self._stream.wait_stream(torch.cuda.current_stream(device))
        self._memory = torch.cuda.graph_pool_handle()  # the graphs share it, since each one's output leaves at once
        self._recordings: dict[torch.Size, _Recording] = {}

    def _run(self, batch: Tensor) -> Tensor:
        with torch.cuda.stream(self._stream):
            if recording := self._recordings.get(batch.shape):
                recording.inputs.copy_(batch)
                recording.graph.replay()
                return recording.outputs.cpu()
            maps = super()._run(batch)  # cuDNN chooses its kernels, which it cannot do while they are recorded
            if batch.numel() <= _MOST_RECORDED_PIXELS and len(self._recordings) < _MOST_RECORDINGS:
                self._recordings[batch.shape] = self._record(batch.to(self.device))
            return maps

    def _record(self, inputs: Tensor) -> _Recording:
        """`torch.cuda.graph` would wait for the whole device, and forbid the other networks' threads to use it."""
        graph = torch.cuda.CUDAGraph()
        with _recording:
            graph.capture_begin(self._memory, capture_error_mode="thread_local")
            try:
                return _Recording(graph, inputs, self._forward(inputs))
            finally:
                graph.capture_end()
