"""A GPU's process runs the networks and nothing else, since all the workers wait on its one interpreter."""

import contextlib
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path

import numpy as np

from dicomnode.analyses.detector import Detector, find_with
from dicomnode.analyses.model_set import ModelSet, Prepared
from dicomnode.errors import Unavailable
from dicomnode.findings import Outcomes
from dicomnode.inference.devices import explaining_faults_of
from dicomnode.inference.predictor import Predictor
from dicomnode.workers.child import guarded
from dicomnode.workers.failures import TaskFailed

_MOST_IMAGES_AT_ONCE = 64
_detector: Detector
_client: "GpuClient"


@dataclass(frozen=True)
class GpuClient:
    """A worker's way to the process."""

    address: str
    key: bytes
    description: str
    models: ModelSet

    def find(self, prepared: Prepared) -> Outcomes:
        with self._connect() as connection:
            settings = self.models.settings
            predictors = {name: Predictor(_RemoteEngine(name, connection), own) for name, own in settings.items()}
            return find_with(predictors, prepared, self.models.version)

    def describe(self) -> str:
        self._connect().close()
        return self.description

    def _connect(self) -> Connection:
        try:
            return Client(self.address, authkey=self.key)
        except (EOFError, OSError):
            raise Unavailable("the GPU's process is not running") from None


@dataclass
class _RemoteEngine:
    name: str
    connection: Connection

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        try:
            self.connection.send((self.name, batch))
            answer: np.ndarray | Exception = self.connection.recv()
        except (EOFError, OSError):
            raise TaskFailed("the GPU's process died") from None
        if isinstance(answer, Exception):
            raise answer
        return answer


def start(models: Path | None, device: str, prefix: str, key: bytes) -> GpuClient:
    global _detector, _client
    with explaining_faults_of(device):
        (_detector := Detector(models, device, threads=1)).warm_up()
    # A worker that knows other models' settings must not reach a process that has replaced theirs.
    _client = GpuClient(f"{prefix}-{device}-{_detector.models.version}", key, _detector.describe(), _detector.models)
    listener = Listener(_client.address, backlog=128, authkey=key)
    threading.Thread(target=_accept, args=(listener,), daemon=True).start()
    return _client


def exercise() -> GpuClient:
    _detector.warm_up()
    return _client


def _accept(listener: Listener) -> None:
    with ThreadPoolExecutor(_MOST_IMAGES_AT_ONCE) as threads:
        while True:
            with contextlib.suppress(EOFError, OSError, multiprocessing.AuthenticationError):
                threads.submit(_answer, listener.accept())


def _answer(connection: Connection) -> None:
    with connection, contextlib.suppress(EOFError, OSError):
        while True:
            name, batch = connection.recv()
            connection.send(guarded(_detector.predictors[name].engine, batch))
