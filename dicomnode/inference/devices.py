"""Which device runs the networks. PyTorch is imported only where there may be a GPU."""

import ctypes
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from dicomnode.errors import Unavailable, UserError

log = logging.getLogger(__name__)
DEVICE_PATTERN = r"^(auto|cpu|cuda(:\d+)?)$"


class GpuList(NamedTuple):
    names: list[str]
    problem: str | None = None  # why `auto` takes the CPU on a machine that has a GPU's driver

    def log_problem(self) -> None:
        if self.problem:
            log.error("the networks run on the CPU, since %s", self.problem)


def gpus_for(device: str) -> GpuList:
    """A name without a number stands for every GPU."""
    if not re.fullmatch(DEVICE_PATTERN, device):
        raise UserError(f'device "{device}" is none of auto, cpu, cuda, cuda:1, ...')
    if not may_use_a_gpu(device):
        return GpuList([])

    import torch

    count, problem = _start_cuda()
    names = [f"cuda:{index}" for index in range(count) if device in ("auto", "cuda", f"cuda:{index}")]
    if not names and device != "auto":
        raise UserError(
            f'device "{device}" was asked for, but PyTorch {torch.__version__} can use {count} CUDA GPUs'
            f'{f" ({problem})" if problem else ""}. Install the driver and a CUDA build of PyTorch, or use device "cpu"'
        )
    return GpuList(names, problem)


def choose_device(device: str) -> str:
    (gpus := gpus_for(device)).log_problem()
    return gpus.names[0] if gpus.names else "cpu"


@contextmanager
def explaining_faults_of(device: str) -> Iterator[None]:
    """While the networks load and warm up. No image is involved yet, so the library's own message may be logged."""
    try:
        yield
    except (UserError, Unavailable):
        raise
    except Exception as error:
        raise Unavailable(f"{device} cannot run the networks: {error}") from error


def may_use_a_gpu(device: str) -> bool:
    return _has_a_driver() if device == "auto" else device != "cpu"


def _has_a_driver() -> bool:
    for library in ("libcuda.so.1", "nvcuda.dll"):
        with suppress(OSError):
            ctypes.CDLL(library)
            return True
    return Path("/dev/kfd").exists()  # AMD's


def _start_cuda() -> tuple[int, str | None]:
    """PyTorch counts GPUs without starting CUDA, so it also counts those that the driver is too old for."""
    import torch

    with warnings.catch_warnings(action="ignore"):
        if not torch.cuda.device_count():
            return 0, None
    try:
        torch.cuda.init()
    except Exception as error:
        return 0, f"CUDA does not start: {error}"
    return torch.cuda.device_count(), None
