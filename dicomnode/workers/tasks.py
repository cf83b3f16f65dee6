"""What runs inside a worker process. Nothing is kept between tasks but the way to warm models."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import cv2
from pydicom import uid

from dicomnode.analyses.model_set import ModelSet, Prepared
from dicomnode.config import AnalysisSettings
from dicomnode.errors import UserError
from dicomnode.findings import Outcomes, Spacing
from dicomnode.kinds import Kind
from dicomnode.reading.dicom_view import DicomExam
from dicomnode.reading.mammogram import read_mammogram


class Finder(Protocol):
    """The networks, wherever they run."""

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
_models: ModelSet


class OnCpu:
    def __init__(self, models: Path | None, threads: int) -> None:
        from dicomnode.analyses.detector import Detector

        self._detector = Detector(models, "cpu", threads)
        self._detector.warm_up()

    def find(self, prepared: Prepared) -> Outcomes:
        return self._detector.find(prepared)

    def describe(self) -> str:
        return self._detector.description


def on_cluster(settings: AnalysisSettings) -> Finder:
    try:
        from dicomnode.workers.cluster import Cluster
    except ModuleNotFoundError as error:
        raise UserError("a cluster needs the cluster extra: in a checkout, pip install '.[cluster]'") from error
    return Cluster(settings)


def set_up(make_finder: Callable[[], Finder], models: Path | None, threads: int) -> WorkerInfo:
    from dicomnode.results.warm_up import warm_up_builders

    global _finder, _models
    cv2.setNumThreads(threads)
    _finder, _models = make_finder(), ModelSet.read(models)
    info = check()
    warm_up_builders()
    return info


def check() -> WorkerInfo:
    return WorkerInfo(_finder.describe(), _models.version)


def analyse(path: Path, stated_spacing: Spacing | None = None) -> Analysed:
    return analyse_with(_models, _finder.find, path, stated_spacing)


def analyse_with(
    models: ModelSet, find: Callable[[Prepared], Outcomes], path: Path, stated_spacing: Spacing | None = None
) -> Analysed:
    mammogram = read_mammogram(path, models.coarsest_input_mm, stated_spacing)
    return Analysed(find(models.prepare(mammogram.pixels, mammogram.spacing, mammogram.is_mlo)), mammogram.pixel_digest)


def write_result(
    kind: Kind, exam: DicomExam, sop_uid: str, part: int, path: Path, predecessors: Sequence[str] = ()
) -> None:
    from dicomnode.results.build import build

    with path.open("wb") as file:
        build(kind, exam, uid.UID(sop_uid), part, predecessors).save_as(file, enforce_file_format=True)
        file.flush()
        os.fsync(file.fileno())


def write_overlay(exam: DicomExam, index: int, path: Path) -> None:
    from dicomnode.results.pictures import overlay

    overlay(exam, exam.analysed[index]).save(path, compress_level=1)
