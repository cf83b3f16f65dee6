"""Which folder a study's results go to. An earlier run's are replaced only by those of the same patient."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from dicomnode.errors import NotAnalysable
from dicomnode.exam.patients import Patient, is_one_patient
from dicomnode.offline.studies import StudyFiles
from dicomnode.reading.description import describe
from dicomnode.results.exam_table import COLUMNS, as_csv, exam_row

FINDINGS = "findings.json"
_RESULT = re.compile(r"findings\.json|(cad_sr|measurement_sr|seg|gsps|capture)(-[\w-]+)?\.dcm|overlay-[\w-]+\.png")


def folders_for(studies: list[StudyFiles], out: Path) -> list[Path]:
    """Named by the study's UID, with a number added where that is another patient's."""
    chosen: dict[Path, None] = {}
    for study in studies:
        free = (each for each in _candidates(study, out) if each not in chosen and _may_replace(study, each))
        chosen[next(free)] = None
    return list(chosen)


def write_exam_table(out: Path) -> None:
    """With a row for each study's folder, so that the table grows when further studies are analysed into `out`."""
    with (out / "exams.csv").open("w", encoding="utf-8", newline="") as file:
        file.writelines(as_csv(_exam_rows(out)))


def _exam_rows(out: Path) -> Iterator[list[object]]:
    for path in sorted(out.glob(f"*/{FINDINGS}")):
        with suppress(ValueError, LookupError, TypeError):  # a file of an earlier release, or of another program
            row = exam_row(json.loads(path.read_text()))
            yield [row.get(column) for column in COLUMNS]


def results_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if _RESULT.fullmatch(path.name))


def _candidates(study: StudyFiles, out: Path) -> Iterator[Path]:
    yield out / study.uid
    yield from (out / f"{study.uid}-{number}" for number in count(2))


def _may_replace(study: StudyFiles, folder: Path) -> bool:
    if not (results := results_in(folder)):
        return True
    owner = _patient_named_in(results)
    if owner and not is_one_patient(owner, study.patient):
        return False
    # Anonymisers leave many patients with one name and no ID. Only their images tell those apart.
    return bool(owner and owner.id) or not _image_uids(folder).isdisjoint(view.uid for view in study.views)


def _patient_named_in(results: list[Path]) -> Patient | None:
    for path in (each for each in results if each.suffix == ".dcm"):
        with suppress(NotAnalysable, OSError):
            return describe(path).patient
    return None


def _image_uids(folder: Path) -> set[str]:
    try:
        return {image["sop_uid"] for image in json.loads((folder / FINDINGS).read_text())["images"]}
    except (OSError, ValueError, LookupError, TypeError):
        return set()
