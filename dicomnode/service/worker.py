"""One worker process. Each has an executor of its own, so that a death or a kill costs no other its task."""

import contextlib
import multiprocessing
import os
import signal
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

from dicomnode.config import AnalysisSettings
from dicomnode.service import worker_tasks
from dicomnode.service.worker_tasks import TaskFailed, WorkerInfo

T = TypeVar("T")
_SECONDS_TO_START = 300
_MOST_WORKERS_BY_DEFAULT = 8
# glibc would hand each large array back to the kernel, and fault it in again for the next image.
_WORKER_ENVIRONMENT = {
    "MALLOC_MMAP_THRESHOLD_": str(256 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20),
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_WAIT_POLICY": "PASSIVE",  # spinning threads are ten times slower on a machine with other work
}


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def make_workers(settings: AnalysisSettings, most: int = _MOST_WORKERS_BY_DEFAULT) -> list["Worker"]:
    count = settings.workers or min(usable_cores(), most, _MOST_WORKERS_BY_DEFAULT)
    return [Worker(settings, index, max(1, usable_cores() // count)) for index in range(count)]


class Worker:
    def __init__(self, settings: AnalysisSettings, index: int, threads: int) -> None:
        self.settings, self.index, self.threads = settings, index, threads
        self.info: WorkerInfo | None = None  # set while the models are warm
        self.pid: int | None = None
        self._executor: ProcessPoolExecutor | None = None

    def start(self) -> WorkerInfo:
        self.stop()
        for name, value in _WORKER_ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        self._executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            self.pid = self.run(worker_tasks.attach_to_parent, seconds=_SECONDS_TO_START)
            arguments = (self.settings.models, self.settings.device, self.index, self.threads)
            self.info = self.run(worker_tasks.load_models, *arguments, seconds=_SECONDS_TO_START)
        except BaseException:
            self.stop()
            raise
        return self.info

    def run(self, task: Callable[..., T], *arguments: Any, seconds: float | None = None) -> T:
        """After TaskFailed the process is gone, since its state (a CUDA context, say) may be damaged."""
        seconds = seconds or self.settings.time_limit_seconds
        try:
            if not self._executor:
                raise TaskFailed("the worker was stopped")
            try:
                result: T = self._executor.submit(worker_tasks.guarded, task, *arguments).result(seconds)
            except TimeoutError:
                raise TaskFailed(f"it took longer than {seconds:g} s") from None
            except RuntimeError:
                self.pid = None
                raise TaskFailed("the worker process died") from None
        except TaskFailed:
            self.stop()
            raise
        return result

    def stop(self) -> None:
        executor, pid = self._executor, self.pid
        self.info = self.pid = self._executor = None
        if pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        if executor:
            executor.shutdown(wait=bool(pid))
