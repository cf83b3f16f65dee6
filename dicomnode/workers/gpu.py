"""Starting one process for each GPU, and replacing it if it fails."""

import contextlib
import secrets
import threading
from collections import defaultdict

from dicomnode.config import AnalysisSettings
from dicomnode.inference.devices import GpuList, gpus_for, may_use_a_gpu
from dicomnode.workers import gpu_service
from dicomnode.workers.failures import TaskFailed
from dicomnode.workers.gpu_service import GpuClient
from dicomnode.workers.process import Process


class Gpus:
    def __init__(self, settings: AnalysisSettings) -> None:
        self.settings = settings
        self._processes: dict[str, Process] = defaultdict(Process)
        self._locks: dict[str, threading.Lock] = {}
        self._prefix = f"\0dicomnode-{secrets.token_hex(16)}"  # an abstract socket leaves no file after a kill
        self._key = secrets.token_bytes(32)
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
                self._listed.log_problem()
            self._listed = self._listed or GpuList([])
            return self._listed

    @property
    def problem(self) -> str | None:
        return self._listed.problem if self._listed else None

    def serve(self, device: str) -> GpuClient:
        """The way to the GPU's process, which is replaced if it can no longer run the networks."""
        with self._locks.setdefault(device, threading.Lock()):
            process = self._processes[device]
            with contextlib.suppress(TaskFailed):
                return process.run(gpu_service.exercise, seconds=self.settings.time_limit_seconds)
            process.start()
            try:
                return process.run(gpu_service.start, self.settings.models, device, self._prefix, self._key)
            except BaseException:
                process.stop()
                raise

    def stop(self) -> None:
        for process in list(self._processes.values()):
            process.stop()
