"""One child process. Each has an executor of its own, so that a death or a kill costs no other its task."""

import contextlib
import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

from dicomnode.errors import NotAnalysable, Unavailable, UserError, in_plain_words
from dicomnode.logs import silence_libraries, where
from dicomnode.tuning import tune_environment

T = TypeVar("T")
SECONDS_TO_START = 300
KILLED_THE_CLUSTER = "it crashed the cluster's workers again and again"


class TaskFailed(Exception):
    """The process crashed, hung or met a bug. The message holds no patient details."""

    def __init__(self, reason: str, place: str = "") -> None:
        super().__init__(reason, place)
        self.reason, self.place = reason, place  # reports give the reason alone

    def __str__(self) -> str:
        return f"{self.reason} ({self.place})" if self.place else self.reason

    @classmethod
    def by(cls, error: Exception) -> "TaskFailed":
        return cls(in_plain_words(error), where(error))


class Process:
    def __init__(self) -> None:
        self.pid: int | None = None
        self._executor: ProcessPoolExecutor | None = None

    def start(self) -> None:
        self.stop()
        tune_environment()
        self._executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self.pid = self.run(_attach_to_parent)

    def run(self, task: Callable[..., T], *arguments: Any, seconds: float = SECONDS_TO_START) -> T:
        """After TaskFailed the process is gone, since its state (a CUDA context, say) may be damaged."""
        try:
            if not self._executor:
                raise TaskFailed("the worker was stopped")
            try:
                result: T = self._executor.submit(guarded, task, *arguments).result(seconds)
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
        self.pid = self._executor = None
        if pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        if executor:
            executor.shutdown(wait=bool(pid))


def guarded(task: Callable[..., T], *arguments: Any) -> T:
    try:
        return task(*arguments)
    except (NotAnalysable, TaskFailed, Unavailable, UserError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno and not isinstance(error, FileNotFoundError):
            raise
        raise TaskFailed.by(error) from None
    finally:
        if not gc.isenabled() and task is not _attach_to_parent:
            gc.freeze()
            gc.enable()


def _attach_to_parent() -> int:
    """The parent decides when this process ends, and takes it along when it is killed."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)

    def follow_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    silence_libraries()
    gc.disable()  # until the first task has ended: its imports make no garbage, and would be searched again and again
    return os.getpid()
