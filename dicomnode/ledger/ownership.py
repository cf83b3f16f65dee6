"""One `serve` owns a data folder. The operating system frees the lock when its process dies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from dicomnode.errors import UserError

_LOCK = "serve.lock"


@contextmanager
def own(folder: Path, patience_seconds: float = 1.0) -> Iterator[None]:
    """Patience covers the instant in which `status` tries the lock."""
    try:
        lock = FileLock(folder / _LOCK, mode=0o600, thread_local=False).acquire(patience_seconds)
    except Timeout:
        raise UserError(f"another `dicomnode serve` is using the data folder {folder}") from None
    with lock:
        yield


def is_served(folder: Path) -> bool:
    if not (folder / _LOCK).exists():  # made by root's `status`, it would keep the service's user out
        return False
    try:
        with own(folder, patience_seconds=0):
            return False
    except UserError:
        return True
