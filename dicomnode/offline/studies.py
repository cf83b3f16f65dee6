"""Sorting files into studies, and deciding which to analyse."""

import errno
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydicom.misc import is_dicom

from dicomnode.errors import NotAnalysable
from dicomnode.exam.assembly import Elsewhere, assemble
from dicomnode.exam.choosing import choose
from dicomnode.exam.patients import Patient, is_one_patient
from dicomnode.findings import OperatingPoint, Outcomes, Spacing
from dicomnode.reading.description import Description, describe
from dicomnode.reading.dicom_view import DicomExam, DicomView
from dicomnode.reading.encoded_pixels import have_same_encoded_pixels
from dicomnode.reading.mammogram import read_mammogram


@dataclass
class StudyFiles:
    """One patient's part of a study."""

    uid: str
    patient: Patient
    views: list[DicomView]
    elsewhere: Elsewhere


@dataclass
class Survey:
    studies: list[StudyFiles] = field(default_factory=list)
    skipped: dict[Path, str] = field(default_factory=dict)  # files that are no view, or repeat another
    unreadable: dict[Path, str] = field(default_factory=dict)


def survey(files: Iterable[Path], stated_spacing: Spacing | None = None) -> Survey:
    """The spacing serves the files that have none."""
    result = Survey()
    studies: dict[str, dict[Path, Description]] = {}
    for path in files:
        try:
            found = describe(path, stated_spacing)
        except OSError as error:
            result.unreadable[path] = "it is a broken link" if _is_broken_link(path, error) else str(error.strerror)
            continue
        except NotAnalysable as error:
            is_stray = not _is_dicom(path)
            (result.skipped if is_stray else result.unreadable)[path] = "not DICOM" if is_stray else str(error)
            continue
        studies.setdefault(found.study_uid, {})[path] = found
        if not found.is_view:
            result.skipped[path] = str(found.reason)
    for study_uid, objects in studies.items():
        rejections = {uid: reason for each in objects.values() for uid, reason in each.rejections.items()}
        parts = _by_patient(objects)
        patients = [_views(own, rejections, result.skipped) for own in parts]
        counted = {view.uid for views in patients for view in choose(views).counted}
        for own, views in zip(parts, patients, strict=True):
            if choose(views).counted:
                elsewhere = Elsewhere(under_other_patients=len(counted - {view.uid for view in views}))
                result.studies.append(StudyFiles(study_uid, next(iter(own.values())).patient, views, elsewhere))
            else:
                result.skipped |= {view.path: view.rejection or "its twin was rejected" for view in views if view.path}
    return result


def examine(
    study: StudyFiles,
    analyse: Callable[[Path, Spacing], Outcomes],
    point: OperatingPoint,
    model_version: str,
    map_views: Callable[..., Iterable[Any]] = map,
) -> DicomExam:
    """A view that another stands in for is analysed only if that one fails."""

    def run(view: DicomView) -> None:
        assert view.path
        try:
            view.outcomes, view.state = analyse(view.path, view.geometry.stored_spacing), "analysed"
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
                own
                for own in patients
                if all(is_one_patient(found.patient, other) for other in {each.patient for each in own.values()})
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
            if not _are_one_image(first, files[first.path], path, found):
                first.state, first.reason = "failed", "two files with this image's UID differ"
    return list(views.values())


def _is_broken_link(path: Path, error: OSError) -> bool:
    return error.errno in (errno.ENOENT, errno.ELOOP) and path.is_symlink()


def _is_dicom(path: Path) -> bool:
    return (path.suffix.lower() == ".dcm" and not path.name.startswith("._")) or is_dicom(path)


def _are_one_image(view: DicomView, first: Description, second_path: Path, second: Description) -> bool:
    if (first.header_digest, first.details_digest) != (second.header_digest, second.details_digest):
        return False
    assert view.path
    if first.reason or have_same_encoded_pixels(view.path, second_path):
        return True
    try:
        copies = (read_mammogram(path, 1.0, view.geometry.stored_spacing) for path in (view.path, second_path))
        return len({copy.pixel_digest for copy in copies}) == 1
    except NotAnalysable:
        return False
