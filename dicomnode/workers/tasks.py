"""What runs inside a worker process. Nothing is kept between tasks but the way to warm models."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import cv2
from pydicom import uid

from dicomnode.analyses.detector import Detector
from dicomnode.analyses.model_set import ModelSet, Prepared
from dicomnode.config import AnalysisSettings
from dicomnode.errors import UserError
from dicomnode.findings import Outcomes, Spacing
from dicomnode.kinds import Kind
from dicomnode.reading.dicom_view import DicomExam
from dicomnode.reading.mammogram import read_mammogram
from dicomnode.reading.stored_exam import StoredExam
from dicomnode.tuning import release_free_memory


class Finder(Protocol):
    """The networks, wherever they run."""

    @property
    def models(self) -> ModelSet: ...

    def find(self, prepared: Prepared) -> Outcomes: ...

    def describe(self) -> str:
        """For the admin. Raises Unavailable if nothing can be found just now."""


@dataclass(frozen=True)
class WorkerInfo:
    device: str
    model_version: str


@dataclass(frozen=True)
class Analysed:
    outcomes: Outcomes
    pixel_digest: str


_finder: Finder


@cache
def on_cpu(models: Path | None, threads: int) -> Finder:
    """A worker finds here what its template has loaded."""
    (detector := Detector(models, "cpu", threads)).warm_up()
    return detector


def on_cluster(settings: AnalysisSettings) -> Finder:
    try:
        from dicomnode.workers.cluster import Cluster
    except ModuleNotFoundError as error:
        raise UserError("a cluster needs the cluster extra: in a checkout, pip install '.[cluster]'") from error
    return Cluster(settings)


def load_shared(models: Path | None, with_networks: bool) -> None:
    """In the template, so no thread may outlast it."""
    with ThreadPoolExecutor(1) as meanwhile:
        networks = meanwhile.submit(on_cpu, models, 1) if with_networks else None

        from dicomnode.results.warm_up import warm_up_builders

        warm_up_builders()
    if networks:
        networks.result()
    release_free_memory()


def set_up(finder: Finder | Callable[[], Finder], threads: int) -> WorkerInfo:
    global _finder
    cv2.setNumThreads(threads)
    _finder = finder() if callable(finder) else finder
    return check()


def check() -> WorkerInfo:
    return WorkerInfo(_finder.describe(), _finder.models.version)


def analyse(path: Path, stated_spacing: Spacing | None = None) -> Analysed:
    return analyse_with(_finder, path, stated_spacing)


def analyse_with(finder: Finder, path: Path, stated_spacing: Spacing | None = None) -> Analysed:
    mammogram = read_mammogram(path, finder.models.coarsest_input_mm, stated_spacing)
    prepared = finder.models.prepare(mammogram.pixels, mammogram.spacing, mammogram.is_mlo)
    digest = mammogram.pixel_digest
    del mammogram  # the networks need its memory
    return Analysed(finder.find(prepared), digest)


def write_stored_result(stored: StoredExam, *arguments: Any) -> None:
    write_result(stored.assembled(), *arguments)


def write_result(
    exam: DicomExam, kind: Kind, sop_uid: str, part: int, path: Path, predecessors: Sequence[str] = ()
) -> None:
    from dicomnode.results.build import build

    with path.open("wb") as file:
        build(kind, exam, uid.UID(sop_uid), part, predecessors).save_as(file, enforce_file_format=True)
        file.flush()
        os.fsync(file.fileno())


def write_overlay(exam: DicomExam, index: int, path: Path) -> None:
    from dicomnode.results.pictures import overlay

    overlay(exam, exam.analysed[index]).save(path, compress_level=1)
