"""The workers of a node or of `analyze`, and where each of them sends its images for detection."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from dicomnode.config import AnalysisSettings
from dicomnode.errors import Unavailable
from dicomnode.workers import tasks
from dicomnode.workers.failures import TaskFailed
from dicomnode.workers.gpu import Gpus
from dicomnode.workers.process import Process
from dicomnode.workers.tasks import WorkerInfo
from dicomnode.workers.template import Template

T = TypeVar("T")
_MOST_WORKERS_BY_DEFAULT = 8
_WORKERS_A_CORE_WITH_A_CLUSTER = 3  # they mostly wait for it


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Worker:
    def __init__(self, settings: AnalysisSettings, template: Template, gpus: Gpus, index: int, threads: int) -> None:
        self.settings, self.index, self.threads = settings, index, threads
        self.info: WorkerInfo | None = None  # set while the models are warm
        self._process, self._template, self._gpus = Process(), template, gpus

    def start(self) -> WorkerInfo:
        self.info = None
        try:
            if not self._process.pid:
                load = partial(tasks.load_shared, self.settings.models, self._shares_networks())
                self._template.copy_to(self._process, load)
            self.info = self._process.run(tasks.set_up, self._finder(), self.threads)
        except Unavailable:
            raise  # the process is sound, and is kept for the next try
        except BaseException:
            self.stop()
            raise
        return self.info

    def run(self, task: Callable[..., T], *arguments: Any) -> T:
        """After TaskFailed or Unavailable, the worker needs a new start."""
        try:
            return self._process.run(task, *arguments, seconds=self.settings.time_limit_seconds)
        except (TaskFailed, Unavailable):
            self.info = None
            raise

    def stop(self) -> None:
        self.info = None
        self._process.stop()

    def _shares_networks(self) -> bool:
        return self.threads == 1 and not self.settings.cluster and not self._gpus.listed().names

    def _finder(self) -> tasks.Finder | Callable[[], tasks.Finder]:
        if self.settings.cluster:
            return partial(tasks.on_cluster, self.settings)
        if names := self._gpus.listed().names:
            return self._gpus.serve(names[self.index % len(names)])
        return partial(tasks.on_cpu, self.settings.models, self.threads)


class Pool:
    def __init__(self, settings: AnalysisSettings, template: Template, most: int | None = None) -> None:
        count = min(usable_cores(), _MOST_WORKERS_BY_DEFAULT) * (
            _WORKERS_A_CORE_WITH_A_CLUSTER if settings.cluster else 1
        )
        count = min(settings.workers or count, most or 2**16)
        self.gpus, self._template, threads = Gpus(settings), template, max(1, usable_cores() // count)
        self.workers = [Worker(settings, template, self.gpus, index, threads) for index in range(count)]

    def stop(self) -> None:
        self._template.stop()
        for worker in self.workers:
            worker.stop()
        self.gpus.stop()
