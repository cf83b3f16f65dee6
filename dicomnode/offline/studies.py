"""Sorting files into studies, and deciding which to analyse."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydicom.misc import is_dicom

from dicomnode.errors import NotAnalysable, UserError
from dicomnode.exam.assembly import Elsewhere, assemble
from dicomnode.exam.choosing import choose
from dicomnode.exam.patients import is_one_patient
from dicomnode.findings import OperatingPoint, Outcomes
from dicomnode.reading.description import Description, describe
from dicomnode.reading.dicom_view import DicomExam, DicomView
from dicomnode.reading.mammogram import read_mammogram


@dataclass
class StudyFiles:
    """One patient's part of a study."""

    uid: str
    views: list[DicomView]
    elsewhere: Elsewhere


@dataclass
class Survey:
    studies: list[StudyFiles] = field(default_factory=list)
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
    studies: dict[str, dict[Path, Description]] = {}
    for path in files:
        try:
            found = describe(path)
        except (NotAnalysable, OSError) as error:
            is_stray = isinstance(error, NotAnalysable) and not _is_dicom(path)
            (result.skipped if is_stray else result.unreadable)[path] = "not DICOM" if is_stray else str(error)
            continue
        studies.setdefault(found.study_uid, {})[path] = found
        if not found.is_view:
            result.skipped[path] = str(found.reason)
    for study_uid, objects in studies.items():
        rejections = {uid: reason for each in objects.values() for uid, reason in each.rejections.items()}
        patients = [_views(own, rejections, result.skipped) for own in _by_patient(objects)]
        counted = {view.uid for views in patients for view in choose(views).counted}
        for views in patients:
            if choose(views).counted:
                elsewhere = Elsewhere(under_other_patients=len(counted - {view.uid for view in views}))
                result.studies.append(StudyFiles(study_uid, views, elsewhere))
            else:
                result.skipped |= {view.path: view.rejection or "its twin was rejected" for view in views if view.path}
    return result


def examine(
    study: StudyFiles,
    analyse: Callable[[Path], Outcomes],
    point: OperatingPoint,
    model_version: str,
    map_views: Callable[..., Iterable[Any]] = map,
) -> DicomExam:
    """A view that another stands in for is analysed only if that one fails."""

    def run(view: DicomView) -> None:
        assert view.path
        try:
            view.outcomes, view.state = analyse(view.path), "analysed"
        except NotAnalysable as error:
            view.state, view.reason = "failed", f"the analysis failed: {error}"

    while queued := [view for view in choose(study.views).counted if view.state == "queued"]:
        list(map_views(run, queued))
    return assemble(study.views, point, study.elsewhere, model_version)


def _by_patient(objects: dict[Path, Description]) -> list[dict[Path, Description]]:
    patients: list[dict[Path, Description]] = []
    for path, found in objects.items():
        if found.is_view:
            fitting = (
                own for own in patients if all(is_one_patient(found.patient, each.patient) for each in own.values())
            )
            if (own := next(fitting, None)) is None:
                patients.append(own := {})
            own[path] = found
    return patients


def _views(files: dict[Path, Description], rejections: dict[str, str], skipped: dict[Path, str]) -> list[DicomView]:
    """One for each UID. Further files with that UID are added to `skipped`."""
    views: dict[str, DicomView] = {}
    for path, found in files.items():
        if not (first := views.get(found.sop_uid)):
            views[found.sop_uid] = DicomView(
                uid=found.sop_uid,
                laterality=found.laterality,
                projection=found.view,
                kind=found.kind,
                exposures=found.exposures,
                state="failed" if found.is_damaged else "skipped" if found.reason else "queued",
                reason=found.reason,
                rejection=rejections.get(found.sop_uid),
                packed_header=found.header,
                path=path,
            )
        elif first.path and not first.path.samefile(path):
            skipped[path] = f"it has the same SOP Instance UID as {first.path}"
            if not _are_one_image(first.path, files[first.path], path, found):
                first.state, first.reason = "failed", "two files with this image's UID differ"
    return list(views.values())


def _is_dicom(path: Path) -> bool:
    return (path.suffix.lower() == ".dcm" and not path.name.startswith("._")) or is_dicom(path)


def _are_one_image(first_path: Path, first: Description, second_path: Path, second: Description) -> bool:
    if (first.header_digest, first.details_digest) != (second.header_digest, second.details_digest):
        return False
    if first.reason or first.encoded_digest == second.encoded_digest:
        return True
    try:
        return read_mammogram(first_path, 1.0).pixel_digest == read_mammogram(second_path, 1.0).pixel_digest
    except NotAnalysable:
        return False
