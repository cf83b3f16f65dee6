"""Analysing many studies on all cores, and writing their results to a folder."""

import json
import logging
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from pydicom import uid

from dicomnode.config import AnalysisSettings
from dicomnode.errors import Interrupted, NotAnalysable, Unavailable
from dicomnode.findings import Outcomes, Spacing
from dicomnode.kinds import Kind
from dicomnode.offline.folders import FINDINGS, folders_for, results_in
from dicomnode.offline.studies import StudyFiles, examine
from dicomnode.reading.dicom_view import DicomExam, device_of
from dicomnode.results.parts import parts
from dicomnode.results.summary import summary
from dicomnode.workers import tasks
from dicomnode.workers.failures import KILLED_THE_CLUSTER, TaskFailed
from dicomnode.workers.pool import Pool, Worker
from dicomnode.workers.template import Template

T = TypeVar("T")
log = logging.getLogger(__name__)


class Batch(ExitStack):
    def __init__(self, settings: AnalysisSettings, template: Template, kinds: Sequence[Kind], image_count: int) -> None:
        super().__init__()
        self.settings, self.kinds = settings, kinds
        self._pool = Pool(settings, template, most=image_count or 1)
        self._workers = self._pool.workers
        self._idle: queue.Queue[Worker] = queue.Queue()
        self._ended = threading.Event()

    def run(self, studies: list[StudyFiles], out: Path) -> Iterator[tuple[StudyFiles, DicomExam, Path]]:
        """Yields each study when its folder is complete."""
        self._tasks, study_threads = (ThreadPoolExecutor(len(self._workers) + 1) for _ in range(2))
        for executor in (self._tasks, study_threads):
            self.callback(executor.shutdown, wait=False, cancel_futures=True)
        self.callback(self._pool.stop)
        self.callback(self._ended.set)
        for worker in self._workers:
            self._idle.put(worker)
        self._model_version = [*self._tasks.map(Worker.start, self._workers)][-1].model_version
        folders = folders_for(studies, out)
        yield from zip(studies, study_threads.map(self._study, studies, folders), folders, strict=True)

    def _study(self, study: StudyFiles, folder: Path) -> DicomExam:
        point = self.settings.point_for(device_of(study.views))
        exam = examine(study, self._analyse, point, self._model_version, self._tasks.map)
        folder.mkdir(parents=True, exist_ok=True)
        for stale in results_in(folder):
            stale.unlink()
        names = _unique([view.name.replace(" ", "-") for view in exam.analysed])
        writes: list[tuple[Any, ...]] = [
            (tasks.write_overlay, exam, index, folder / f"overlay-{name}.png") for index, name in enumerate(names)
        ]
        for kind in self.kinds:
            for part in range(len(parts(kind, exam))):
                name = f"seg-{names[part]}" if kind == "seg" else kind + (f"-{part + 1}" if part else "")
                path = folder / f"{name}.dcm"
                writes.append((tasks.write_result, exam, kind, uid.generate_uid(None), part, path))
        list(self._tasks.map(lambda task: self._on_a_worker(*task), writes))
        findings = summary(exam)
        for image, view in zip(findings["images"], exam.views, strict=True):
            image["file"] = str(view.path)
        (folder / FINDINGS).write_text(json.dumps(findings, indent=1) + "\n")
        return exam

    def _analyse(self, path: Path, spacing: Spacing) -> Outcomes:
        try:
            return self._on_a_worker(tasks.analyse, path, spacing).outcomes
        except TaskFailed as error:
            if self._ended.is_set():  # by Ctrl-C, which is no fault of the image
                raise
            log.error("the analysis of %r failed: %s", str(path), error)
            raise NotAnalysable(error.reason) from error

    def _on_a_worker(self, task: Callable[..., T], *arguments: Any) -> T:
        """An outage of the GPU or the cluster is waited out for the time limit of one image."""
        worker, deadline = self._idle.get(), time.monotonic() + self.settings.time_limit_seconds
        interruptions = 0
        try:
            while True:
                try:
                    if not worker.info:
                        worker.start()
                    return worker.run(task, *arguments)
                except Unavailable as error:
                    if (interruptions := interruptions + isinstance(error, Interrupted)) > self.settings.attempts:
                        raise TaskFailed(KILLED_THE_CLUSTER) from None
                    if self._ended.wait(1) or time.monotonic() > deadline:
                        raise
        finally:
            self._idle.put(worker)


def _unique(names: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name}-{seen[name]}")
    return unique
