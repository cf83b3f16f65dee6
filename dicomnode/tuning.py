"""Settings of the allocator and the thread pools, which are read from the environment as they load."""

import contextlib
import ctypes
import os

_ENVIRONMENT = {
    # glibc would hand each large array back to the kernel, and fault it in again for the next image.
    "MALLOC_MMAP_THRESHOLD_": str(256 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20),
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_WAIT_POLICY": "PASSIVE",  # spinning threads are ten times slower on a machine with other work
}
# A worker runs for months, so it keeps only what a usual breast needs.
WORKER_ENVIRONMENT = _ENVIRONMENT | {
    "MALLOC_MMAP_THRESHOLD_": str(12 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(32 * 2**20),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # huge pages make it cheap to fault the rest in again
}
_M_ARENA_MAX = -8


def tune_environment() -> None:
    """For the libraries that this process has yet to import."""
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)


def release_free_memory() -> None:
    _ask_glibc("malloc_trim", 0)


def share_one_heap() -> None:
    """Or each thread would get a heap of its own, which keeps the most that it ever held."""
    _ask_glibc("mallopt", _M_ARENA_MAX, 1)


def _ask_glibc(function: str, *arguments: int) -> None:
    with contextlib.suppress(AttributeError):  # other C libraries have neither the habit nor the function
        getattr(ctypes.CDLL(None), function)(*arguments)
