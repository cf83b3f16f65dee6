"""Sorting files into studies, and deciding which to analyse."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydicom.misc import is_dicom

from dicomnode.analyses.masses.scoring import with_other_view
from dicomnode.errors import NotAnalysable, UserError
from dicomnode.exam.pairing import other_view
from dicomnode.findings import Findings, OperatingPoint
from dicomnode.reading.description import Description, describe
from dicomnode.reading.mammogram import read_mammogram
from dicomnode.results.exam import Exam, View
from dicomnode.twins import State, views_to_report


@dataclass(eq=False)
class ViewFile:
    path: Path
    description: Description
    state: State
    reason: str | None
    findings: Findings | None = None

    @property
    def laterality(self) -> str:
        return self.description.laterality

    @property
    def view(self) -> str:
        return self.description.view

    @property
    def for_processing(self) -> bool:
        return self.description.for_processing

    @property
    def exposures(self) -> list[str]:
        return self.description.exposures


@dataclass
class Survey:
    studies: list[list[ViewFile]] = field(default_factory=list)
    skipped: dict[Path, str] = field(default_factory=dict)  # files that are no view, or repeat another
    unreadable: dict[Path, str] = field(default_factory=dict)


def find_files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.exists():
            raise UserError(f"there is no file or folder {path}")
        found = sorted(path.rglob("*")) if path.is_dir() else [path]
        yield from (each for each in found if each.is_file() and each.name != "DICOMDIR")


def survey(files: Iterable[Path]) -> Survey:
    result = Survey()
    studies: dict[tuple[str, str], dict[str, ViewFile]] = {}
    for path in files:
        try:
            found = describe(path)
        except (NotAnalysable, OSError) as error:
            is_stray = isinstance(error, NotAnalysable) and not _is_dicom(path)
            (result.skipped if is_stray else result.unreadable)[path] = "not DICOM" if is_stray else str(error)
            continue
        if not found.is_view:
            result.skipped[path] = str(found.reason)
            continue
        state: State = "failed" if found.is_damaged else "skipped" if found.reason else "queued"
        view = ViewFile(path, found, state, found.reason)
        study = studies.setdefault((found.study_uid, found.patient_key), {})
        first = study.setdefault(found.sop_uid, view)
        if first is not view and first.path.resolve() != path.resolve():
            result.skipped[path] = f"it has the same SOP Instance UID as {first.path}"
            if not _are_one_image(first, view):
                first.state, first.reason = "failed", "two files with this image's UID differ"
    result.studies = [list(study.values()) for study in studies.values()]
    return result


def examine(
    views: list[ViewFile],
    analyse: Callable[[Path], Findings],
    point: OperatingPoint,
    model_version: str,
    map_views: Callable[..., Iterable[Any]] = map,
) -> Exam:
    """A For Processing image is analysed only if it has no twin, or if its twin fails."""

    def run(view: ViewFile) -> None:
        try:
            view.findings, view.state = analyse(view.path), "analysed"
        except NotAnalysable as error:
            view.state, view.reason = "failed", f"the analysis failed: {error}"

    while queued := [view for view in views_to_report(views) if view.state == "queued"]:
        list(map_views(run, queued))
    to_report = views_to_report(views)
    analysed = [view for view in to_report if view.findings]

    def settled(view: ViewFile) -> Findings | None:
        other = other_view(view, analysed)
        return view.findings and with_other_view(view.findings, other.findings if other else None, view.view == "MLO")

    reported = [View(each.description.header, each.path, settled(each), each.reason) for each in to_report]
    return Exam(reported, point, model_version)


def _is_dicom(path: Path) -> bool:
    return (path.suffix.lower() == ".dcm" and not path.name.startswith("._")) or is_dicom(path)


def _are_one_image(first: ViewFile, second: ViewFile) -> bool:
    if first.description.header_digest != second.description.header_digest:
        return False
    if first.description.reason or first.description.encoded_digest == second.description.encoded_digest:
        return True
    try:
        return read_mammogram(first.path, 1.0).pixel_digest == read_mammogram(second.path, 1.0).pixel_digest
    except NotAnalysable:
        return False
