"""One process for each GPU. It holds the networks, and all the workers that read and write feed it."""

import contextlib
import logging
import multiprocessing
import secrets
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from typing import TYPE_CHECKING

from dicomnode.analyses.model_set import Prepared
from dicomnode.config import AnalysisSettings
from dicomnode.errors import Unavailable
from dicomnode.findings import Outcomes
from dicomnode.inference.devices import GpuList, explaining_faults_of, gpus_for, may_use_a_gpu
from dicomnode.workers.process import Process, TaskFailed, guarded

if TYPE_CHECKING:
    from dicomnode.analyses.detector import Detector

log = logging.getLogger(__name__)
_MOST_IMAGES_AT_ONCE = 64
_detector: "Detector"


class Gpus:
    def __init__(self, settings: AnalysisSettings) -> None:
        self.settings = settings
        self._processes: dict[str, Process] = defaultdict(Process)
        self._locks: dict[str, threading.Lock] = {}
        self._prefix = f"\0dicomnode-{secrets.token_hex(16)}"  # an abstract socket leaves no file after a kill
        self._listed: GpuList | None = None
        self._listing = threading.Lock()

    def listed(self) -> GpuList:
        """Asked once, in a process that then ends, so that neither the node nor its workers import PyTorch."""
        with self._listing:
            if self._listed is None and may_use_a_gpu(self.settings.device):
                process = self._processes["listing"]
                try:
                    process.start()
                    self._listed = process.run(gpus_for, self.settings.device)
                finally:
                    self._processes.pop("listing").stop()
                if self._listed.problem:
                    log.error("the networks run on the CPU, since %s", self._listed.problem)
            self._listed = self._listed or GpuList([])
            return self._listed

    @property
    def problem(self) -> str | None:
        return self._listed.problem if self._listed else None

    def serve(self, device: str) -> tuple[str, str]:
        """The address and description of the GPU's process, which is replaced if it can no longer run the networks."""
        address = f"{self._prefix}-{device}"
        with self._locks.setdefault(device, threading.Lock()):
            process = self._processes[device]
            with contextlib.suppress(TaskFailed):
                return address, process.run(_exercise, seconds=self.settings.time_limit_seconds)
            process.start()
            try:
                return address, process.run(_load_and_listen, self.settings.models, device, address)
            except BaseException:
                process.stop()
                raise

    def stop(self) -> None:
        for process in list(self._processes.values()):
            process.stop()


class GpuClient:
    def __init__(self, address: str, description: str) -> None:
        self.address, self.description = address, description

    def find(self, prepared: Prepared) -> Outcomes:
        with self._connect() as connection:
            try:
                connection.send(prepared)
                answer: Outcomes | Exception = connection.recv()
            except (EOFError, OSError):
                raise TaskFailed("the GPU's process died") from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def describe(self) -> str:
        self._connect().close()
        return self.description

    def _connect(self) -> Connection:
        try:
            return Client(self.address, authkey=multiprocessing.current_process().authkey)
        except (EOFError, OSError):
            raise Unavailable("the GPU's process is not running") from None


def _load_and_listen(models: Path | None, device: str, address: str) -> str:
    import cv2

    from dicomnode.analyses.detector import Detector

    global _detector
    cv2.setNumThreads(1)  # each image has a thread of its own
    with explaining_faults_of(device):
        _detector = Detector(models, device, threads=1)
        description = _exercise()
    listener = Listener(address, backlog=128, authkey=multiprocessing.current_process().authkey)
    threading.Thread(target=_accept, args=(listener,), daemon=True).start()
    return description


def _exercise() -> str:
    _detector.warm_up()
    return _detector.description


def _accept(listener: Listener) -> None:
    with ThreadPoolExecutor(_MOST_IMAGES_AT_ONCE) as threads:
        while True:
            with contextlib.suppress(EOFError, OSError, multiprocessing.AuthenticationError):
                threads.submit(_answer, listener.accept())


def _answer(connection: Connection) -> None:
    with connection, contextlib.suppress(EOFError, OSError):
        prepared = connection.recv()
        try:
            answer: Outcomes | Exception = guarded(_detector.find, prepared)
        except Exception as error:
            answer = error
        connection.send(answer)
