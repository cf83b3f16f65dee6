"""The inside of a child process: it runs the tasks that arrive on its connection, and ends when that closes."""

import gc
import importlib
import os
import pickle
import select
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from typing import Any, NoReturn, TypeVar

from dicomnode.errors import NotAnalysable, Unavailable, UserError
from dicomnode.logs import silence_libraries
from dicomnode.workers.failures import TaskFailed

T = TypeVar("T")
_parent: Connection


def main() -> None:
    """Its arguments are the connection's descriptor, and any modules to import while it waits for a task."""
    for number in (signal.SIGINT, signal.SIGTERM):  # the parent decides when this process ends
        signal.signal(number, signal.SIG_IGN)
    gc.disable()  # until the first task has ended: imports make no garbage, and would be searched again and again
    silence_libraries()
    for module in sys.argv[2:]:
        importlib.import_module(module)
    _serve(int(sys.argv[1]))


def guarded(task: Callable[..., T], *arguments: Any) -> T | Exception:
    """The task's result, or an error that quotes no patient details."""
    try:
        return task(*arguments)
    except (NotAnalysable, TaskFailed, Unavailable, UserError) as error:
        return error
    except Exception as error:
        is_of_the_machine = isinstance(error, OSError) and error.errno and not isinstance(error, FileNotFoundError)
        return error if is_of_the_machine else TaskFailed.by(error)


def follow_parent() -> None:
    """Ends this process with its parent even amid a task. That takes a thread, so it may not fork afterwards."""

    def wait() -> None:
        hang_up = select.poll()
        hang_up.register(_parent, select.POLLHUP)
        hang_up.poll()
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def fork() -> int:
    """The copy's connection follows this task."""
    descriptor = recv_handle(_parent)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that no copy lingers as a zombie
    gc.freeze()  # collecting would write to the pages that they share
    try:
        if not (pid := os.fork()):
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            _parent.close()
            _serve(descriptor)
    finally:
        os.close(descriptor)
    return pid


def _serve(descriptor: int) -> NoReturn:
    global _parent
    _parent = Connection(descriptor)
    try:
        while True:
            _parent.send(guarded(_run, _parent.recv_bytes()))
    finally:
        os._exit(1)


def _run(message: bytes) -> Any:
    task, arguments = pickle.loads(message)
    result = task(*arguments)
    if not gc.isenabled() and task is not follow_parent:
        gc.freeze()
        gc.enable()
    return result
