"""Settings of the allocator and the thread pools, which are read from the environment as they load."""

import contextlib
import ctypes
import os

TUNED_ENVIRONMENT = {
    # glibc would hand each large array back to the kernel, and fault it in again for the next image.
    "MALLOC_MMAP_THRESHOLD_": str(256 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20),
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_WAIT_POLICY": "PASSIVE",  # spinning threads are ten times slower on a machine with other work
}


def tune_environment() -> None:
    """For the libraries that this process has yet to import."""
    for name, value in TUNED_ENVIRONMENT.items():
        os.environ.setdefault(name, value)


def release_free_memory() -> None:
    with contextlib.suppress(AttributeError):  # only glibc keeps it back, and has this
        ctypes.CDLL(None).malloc_trim(0)
