"""One child process, as its parent sees it. A death or a kill costs no other process its task."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.reduction import send_handle
from typing import Any, TypeVar

from dicomnode.tuning import WORKER_ENVIRONMENT
from dicomnode.workers import child
from dicomnode.workers.failures import TaskFailed

T = TypeVar("T")
SECONDS_TO_START = 300
_SECONDS_TO_DIE = 10


class Process:
    def __init__(self) -> None:
        self.pid: int | None = None
        self._connection: Connection | None = None
        self._launched: subprocess.Popen[bytes] | None = None
        self._turn = threading.Lock()

    @property
    def is_idle(self) -> bool:
        """Between tasks, only a death makes the connection readable."""
        return bool(self._connection and not self._connection.poll())

    def launch(self, *modules: str) -> None:
        """Returns at once, while a new interpreter imports the modules."""
        self.stop()
        ours, theirs = Pipe()
        with theirs:
            self._launched = subprocess.Popen(
                [sys.executable, "-Pc", f"from {child.__name__} import main; main()", str(theirs.fileno()), *modules],
                stdin=subprocess.DEVNULL,
                process_group=0,  # Ctrl-C is for the parent alone
                pass_fds=[theirs.fileno()],
                env=WORKER_ENVIRONMENT | os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
        self._connection, self.pid = ours, self._launched.pid

    def start(self) -> None:
        self.launch()
        self.run(child.follow_parent)

    def start_as_copy_of(self, original: "Process") -> None:
        """The original was launched, and has no thread but its first."""
        self.stop()
        ours, theirs = Pipe()
        with theirs:
            pid = original._ask((child.fork, ()), SECONDS_TO_START, theirs)
        self._connection, self.pid = ours, pid
        self.run(child.follow_parent)

    def run(self, task: Callable[..., T], *arguments: Any, seconds: float = SECONDS_TO_START) -> T:
        """After TaskFailed the process is gone, since its state (a CUDA context, say) may be damaged."""
        return self._ask((task, arguments), seconds)

    def stop(self) -> None:
        """Another thread may be waiting for an answer, so the connection closes only when nothing refers to it."""
        connection, pid, launched = self._connection, self.pid, self._launched
        self._connection = self.pid = self._launched = None
        if launched:
            launched.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):
                launched.wait(_SECONDS_TO_DIE)
        elif connection and pid and not connection.poll():  # a dead copy's number may be another process's by now
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def _ask(self, message: object, seconds: float, enclosed: Connection | None = None) -> Any:
        with self._turn:
            if not (connection := self._connection):
                raise TaskFailed("the worker was stopped")
            try:
                connection.send(message)
                if enclosed:
                    send_handle(connection, enclosed.fileno(), self.pid)
                has_answered = connection.poll(seconds)
                answer = connection.recv() if has_answered else TaskFailed(f"it took longer than {seconds:g} s")
            except (EOFError, OSError):
                answer = TaskFailed("the worker process died")
            if isinstance(answer, TaskFailed):
                self.stop()
        if isinstance(answer, Exception):
            raise answer
        return answer
