"""Settings of the allocator and the thread pools, which are read from the environment as they load."""

import os

_ENVIRONMENT = {
    # glibc would hand each large array back to the kernel, and fault it in again for the next image.
    "MALLOC_MMAP_THRESHOLD_": str(256 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20),
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_WAIT_POLICY": "PASSIVE",  # spinning threads are ten times slower on a machine with other work
}


def tune_environment() -> None:
    """For child processes, and for the libraries that this one has yet to import."""
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
