"""Keeping a GPU fed: images that wait for it at the same time, and have one shape, go through together."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from dicomnode.errors import DeviceFull
from dicomnode.inference.predictor import Engine

_MOST_PIXELS = 2**22  # in a batch


@dataclass(eq=False)
class _Request:
    images: np.ndarray
    maps: Future[np.ndarray] = field(default_factory=Future)


class BatchingEngine:
    """No image waits for a batch to fill: each turn takes what has gathered during the one before."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.name = engine, engine.name
        self._most_pixels = _MOST_PIXELS
        self._waiting: list[_Request] = []
        self._turns = ThreadPoolExecutor(1, "network")  # one thread, since PyTorch keeps cuDNN's plans for each thread

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        self._waiting.append(request := _Request(batch))
        self._turns.submit(self._take_turn, request)
        return request.maps.result()

    def _take_turn(self, first: _Request) -> None:
        if first.maps.done():
            return
        shape = first.images.shape[1:]
        alike = [each for each in self._waiting if each is not first and each.images.shape[1:] == shape]
        requests = [first, *alike][: max(1, self._most_pixels // first.images.size)]
        for request in requests:
            self._waiting.remove(request)
        self._run(requests)

    def _run(self, requests: list[_Request]) -> None:
        """If the GPU has no room for a batch, it is halved, and so are all that follow."""
        shape = requests[0].images.shape[1:]
        ends = np.cumsum([len(request.images) for request in requests]).tolist()
        try:
            # The batch's length is part of its shape, so it is filled up to a power of two.
            lacking = (1 << (ends[-1] - 1).bit_length()) - ends[-1] if len(requests) > 1 else 0
            filler = np.zeros((lacking, *shape), np.float32)
            maps = self.engine(np.concatenate([*(request.images for request in requests), filler]))
        except Exception as error:
            if isinstance(error, DeviceFull) and (half := len(requests) // 2):
                self._most_pixels = min(self._most_pixels, half * requests[0].images.size)
                for smaller in (requests[:half], requests[half:]):
                    self._run(smaller)
                return
            for request in requests:
                request.maps.set_exception(error)
        else:
            for request, part in zip(requests, np.split(maps, ends)[:-1], strict=True):
                request.maps.set_result(part)
