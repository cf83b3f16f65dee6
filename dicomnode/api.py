"""For researchers: DICOM files in, findings and result objects out. See docs/python.md."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from PIL.Image import Image
from pydicom import Dataset, dcmread, uid

from dicomnode import findings
from dicomnode.analyses.detector import Detector
from dicomnode.errors import UserError
from dicomnode.findings import DEFAULT_POINT, OperatingPoint, Outcomes, Spacing
from dicomnode.kinds import DEFAULT_OUTPUTS, SOP_CLASSES, Output
from dicomnode.offline.studies import examine, survey
from dicomnode.offline.walking import find_files
from dicomnode.reading.dicom_view import DicomExam
from dicomnode.reading.identity import NAMES
from dicomnode.reading.spacing import checked_spacing
from dicomnode.results.build import build
from dicomnode.results.parts import parts
from dicomnode.results.pictures import hanging
from dicomnode.results.summary import summary
from dicomnode.workers.tasks import analyse_with

__all__ = ["Analyzer", "StudyResult", "UserError"]


@dataclass(frozen=True)
class StudyResult:
    _exam: DicomExam

    @property
    def findings(self) -> dict[str, Any]:
        """As in the findings.json of `dicomnode analyze`."""
        return summary(self._exam)

    def datasets(self, outputs: Iterable[Output] = DEFAULT_OUTPUTS) -> list[Dataset]:
        """The DICOM results, with new UIDs on each call."""
        if unknown := set(outputs := list(outputs)) - set(SOP_CLASSES):
            raise UserError(f"unknown outputs: {', '.join(sorted(unknown))}")
        exam = self._exam
        return [
            _as_if_read(build(kind, exam, uid.generate_uid(None), part))
            for kind in outputs
            for part in range(len(parts(kind, exam)))
        ]

    def picture(self) -> Image:
        return hanging(self._exam)


class Analyzer:
    """Loads the models once, in this process."""

    def __init__(self, device: str = "auto", models: str | PathLike[str] | None = None) -> None:
        self._detector = Detector(Path(models) if models else None, device)

    def analyze(
        self,
        *paths: str | PathLike[str],
        operating_point: OperatingPoint = DEFAULT_POINT,
        spacing: float | Spacing | None = None,
    ) -> list[StudyResult]:
        """A result for each study among the files and folders. Objects that are no mammograms are left out.

        `spacing`, in mm, serves the files that state none.
        """
        try:
            point = findings.operating_point(operating_point)
        except ValueError as error:
            raise UserError(str(error)) from error
        found = survey(find_files(map(Path, paths)), None if spacing is None else checked_spacing(spacing))
        for path, reason in found.unreadable.items():
            raise UserError(f"cannot read {path}: {reason}")
        version = self._detector.models.version
        return [StudyResult(examine(study, self._detect, point, version)) for study in found.studies]

    def _detect(self, path: Path, spacing: Spacing) -> Outcomes:
        return analyse_with(self._detector, path, spacing).outcomes


def _as_if_read(built: Dataset) -> Dataset:
    """A result is built with the patient's ID as bytes. Read from a file, it gives text and still saves those bytes."""
    built.save_as(file := io.BytesIO(), enforce_file_format=True)
    file.seek(0)
    result = dcmread(file)
    result.update({built[keyword].tag: built[keyword] for keyword in NAMES})
    return result
