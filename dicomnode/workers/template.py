"""The process that workers are copies of, so that they start at once and share its libraries and weights."""

import threading
from collections.abc import Callable

from dicomnode.workers.process import Process


class Template:
    def __init__(self) -> None:
        self._process, self._turn = Process(), threading.Lock()
        self._has_stopped = False

    def launch(self) -> None:
        """Returns at once, so that the caller's own imports can run meanwhile."""
        with self._turn:
            if not self._process.is_idle and not self._has_stopped:
                self._process.launch("dicomnode.workers.tasks")

    def copy_to(self, process: Process, load_first: Callable[[], object] | None = None) -> None:
        """What is loaded must start no thread, since a copy would lack it."""
        self.launch()
        with self._turn:
            if load_first:
                self._process.run(load_first)
            process.start_as_copy_of(self._process)

    def stop(self) -> None:
        """For good, so that a thread which has yet to notice starts nothing."""
        self._has_stopped = True
        self._process.stop()
