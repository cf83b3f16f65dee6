"""What runs inside a worker process. Nothing is kept between tasks but the warm models."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
from pydicom import uid

from dicomnode.detection.findings import Findings
from dicomnode.errors import NotAnalysable, UserError
from dicomnode.kinds import Kind
from dicomnode.logs import silence_libraries, where
from dicomnode.reading.mammogram import read_mammogram
from dicomnode.results.exam import Exam

if TYPE_CHECKING:
    from dicomnode.detection.detector import Detector

_detector: "Detector"


class TaskFailed(Exception):
    """The worker crashed, hung or met a bug. The message holds no patient details."""


@dataclass(frozen=True)
class WorkerInfo:
    device: str
    model_version: str


@dataclass(frozen=True)
class Analysis:
    findings: Findings
    pixel_digest: str


def guarded(task: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return task(*arguments)
    except (NotAnalysable, UserError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno and not isinstance(error, FileNotFoundError):
            raise
        raise TaskFailed(where(error)) from None


def attach_to_parent() -> int:
    """The parent decides when this process ends, and takes it along when it is killed."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)

    def follow_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    silence_libraries()
    return os.getpid()


def load_models(models: Path | None, device: str, index: int, threads: int) -> WorkerInfo:
    import torch

    from dicomnode.detection.detector import Detector
    from dicomnode.results.rehearsal import rehearse

    global _detector
    torch.set_num_threads(threads)
    cv2.setNumThreads(threads)
    if device in ("auto", "cuda") and torch.cuda.is_available():
        device = f"cuda:{index % torch.cuda.device_count()}"
    _detector = Detector(models, device)
    _detector.warm_up()
    rehearse()
    gc.freeze()
    precision = str(_detector.lesion.precision).removeprefix("torch.")
    return WorkerInfo(f"{_detector.device} ({precision})", _detector.model_version)


def analyse(path: Path) -> Analysis:
    mammogram = read_mammogram(path, _detector.coarsest_input_mm)
    return Analysis(_detector.detect(mammogram.pixels, mammogram.spacing, mammogram.is_mlo), mammogram.pixel_digest)


def write_result(kind: Kind, exam: Exam, sop_uid: str, part: int, path: Path) -> None:
    from dicomnode.results.build import build

    with path.open("wb") as file:
        build(kind, exam, uid.UID(sop_uid), part).save_as(file, enforce_file_format=True)
        file.flush()
        os.fsync(file.fileno())


def write_overlay(exam: Exam, index: int, path: Path) -> None:
    from dicomnode.results.pictures import overlay

    overlay(exam, exam.analysed[index]).save(path, compress_level=1)
