"""Joining a table of exams to a list of which of them had cancer."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from dicomnode.errors import UserError
from dicomnode.results.exam_table import unescaped
from dicomnode.spelling import identifier_form
from dicomnode.training.data.spreadsheet import read_rows

_HEADINGS = {
    "accession": r"acc(ession)?(number|num|no|nr|id)?",
    "study_uid": r"study(instance)?uid",
    "cancer": r"(has|is)?cancer(yesno|yesorno|yn|01|10)?",
}
_ANSWERS = {
    **dict.fromkeys(("yes", "y", "true", "t", "1", "positive", "pos", "cancer", "malignant"), True),
    **dict.fromkeys(("no", "n", "false", "f", "0", "negative", "neg", "normal", "benign"), False),
    **dict.fromkeys(("", "na", "n/a", "#n/a", "nan", "null", "-", "?", "unknown", "pending"), None),
}
_ROUNDED_NUMBER = re.compile(r"\d([.,]\d+)?e\+\d+", re.IGNORECASE)


@dataclass(eq=False, slots=True)
class ScoredExam:
    study_uid: str
    accession: str
    accession_key: str
    patient: str
    score: float | None
    is_marked: bool | None
    device: str
    density: str
    model_version: str


class Unmatched(NamedTuple):
    where: str
    accession: str
    study_uid: str
    cancer: str
    reason: str


@dataclass
class Joined:
    exams: list[tuple[ScoredExam, bool]] = field(default_factory=list)
    unmatched_outcomes: list[Unmatched] = field(default_factory=list)
    exams_with_no_outcome: list[Unmatched] = field(default_factory=list)


def scored_exam(row: Mapping[str, Any], where: str = "") -> ScoredExam:
    """From a row of the table of exams, whose cells may be text or values."""
    cells = defaultdict(str, {name: str(cell) for name, cell in row.items() if cell is not None})
    score, marks = (_number(cells[name], f"{where}, {name}") for name in ("exam_score", "marks"))
    return ScoredExam(
        cells["study_uid"],
        cells["accession"],
        cells["accession_key"],
        cells["patient_key"] or cells["patient_id"],
        score,
        None if marks is None else marks > 0,
        *(cells[name] or "unknown" for name in ("device", "density", "model_version")),
    )


def read_scores(path: Path) -> list[ScoredExam]:
    return [scored_exam(row, where) for where, row in _rows(path, "exam_score")]


def join(exams: Iterable[ScoredExam], outcomes: Path, key_of: Callable[[str], str | None] | None) -> Joined:
    """By study UID where a row has one that is known, and otherwise by accession number.

    `key_of` gives the keyed digests by which a node knows purged exams. Rows of one study, or of one patient's
    accession number, are one exam with the highest of their scores.
    """
    index, joined = _Index(list(exams), key_of), Joined()
    answers: dict[ScoredExam, list[tuple[Unmatched, bool]]] = defaultdict(list)
    named: set[ScoredExam] = set()
    for where, row in _rows(outcomes, "cancer"):
        line = Unmatched(where, row.get("accession", ""), row.get("study_uid", ""), row["cancer"], "")
        has_cancer, found = _answer(line), index.find(line)
        named.update(found)
        if reason := _why_unusable(line, has_cancer, found, index):
            joined.unmatched_outcomes.append(line._replace(reason=reason))
        else:
            highest = max(found, key=lambda exam: -math.inf if exam.score is None else exam.score)
            answers[highest].append((line, bool(has_cancer)))
    for exam, own in answers.items():
        if len({has_cancer for _, has_cancer in own}) == 1:
            joined.exams.append((exam, own[0][1]))
        else:
            joined.unmatched_outcomes += [line._replace(reason="its rows disagree") for line, _ in own]
    joined.exams_with_no_outcome = [
        Unmatched("the exams", exam.accession, exam.study_uid, "", "no outcome names this exam")
        for exam in index.exams
        if exam not in named
    ]
    return joined


class _Index:
    def __init__(self, exams: list[ScoredExam], key_of: Callable[[str], str | None] | None) -> None:
        self.exams, self._key_of = exams, key_of
        self.lacks_key = not key_of and any(exam.accession_key and not exam.accession for exam in exams)
        self._by_uid: dict[str, list[ScoredExam]] = defaultdict(list)
        self._by_accession: dict[str | None, list[ScoredExam]] = defaultdict(list)
        for exam in exams:
            self._by_uid[exam.study_uid].append(exam)
            self._by_accession[identifier_form(exam.accession) or exam.accession_key].append(exam)

    def find(self, line: Unmatched) -> list[ScoredExam]:
        if line.study_uid and line.study_uid in self._by_uid:
            found = self._by_uid[line.study_uid]
            return [exam for exam in found if exam.accession == line.accession != ""] or found
        if not line.accession:
            return []
        found = self._by_accession.get(identifier_form(line.accession), [])
        purged = self._by_accession.get(self._key_of(line.accession), []) if self._key_of else []
        return ([exam for exam in found if exam.accession == line.accession] or found) + purged


def _why_unusable(line: Unmatched, has_cancer: bool | None, found: list[ScoredExam], index: _Index) -> str | None:
    if has_cancer is None:
        return "it does not say whether there was cancer"
    if len({exam.patient for exam in found}) > 1:
        return "it names exams of several patients"
    if found:
        return None
    if _ROUNDED_NUMBER.fullmatch(line.accession):
        return "a spreadsheet has rounded its accession number: format that column as text"
    if line.accession and index.lacks_key:
        return "no exam has this accession number in the clear: give --config, whose node has the key of purged exams"
    return "there is no such exam"


def _answer(line: Unmatched) -> bool | None:
    """A word that is not understood stops the run, since leaving out all who have it would bias the figures."""
    if (word := re.sub(r"[.,]0+$", "", line.cancer.casefold())) not in _ANSWERS:
        raise UserError(f'{line.where}, cancer "{line.cancer}": write yes or no, or leave it empty')
    return _ANSWERS[word]


def _rows(path: Path, required: str) -> Iterator[tuple[str, dict[str, str]]]:
    # Names in other columns may be in any encoding. They are not read.
    for where, row in read_rows(path, [required], _column_name, errors="replace"):
        if "accession" not in row and "study_uid" not in row:
            raise UserError(f"{path} has no column named accession or study_uid")
        yield where, {name: unescaped(cell) for name, cell in row.items()}


def _column_name(heading: str) -> str:
    letters = re.sub(r"[\W_]", "", heading.casefold())
    known = (name for name, pattern in _HEADINGS.items() if re.fullmatch(pattern, letters))
    return next(known, "_".join(heading.casefold().split()))


def _number(cell: str, where: str) -> float | None:
    try:
        number = float(cell.replace(",", ".") or "nan")
    except ValueError:
        raise UserError(f'{where} "{cell}": this is no number') from None
    return number if math.isfinite(number) else None
