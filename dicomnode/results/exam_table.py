"""The table with a row for each exam, which `analyze`, `export`, the API and the console all give."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from dicomnode.exam.views import view_name

COLUMNS = (
    *("study_uid", "accession", "patient_id", "study_date", "device"),
    *("exam_score", "left_score", "right_score", "score_is_partial", "density"),
    *("marks", "mass_marks", "calcification_marks", "highest_certainty"),
    *("views", "views_analysed", "missing_views", "views_not_analysed"),
    *("views_with_positioning_faults", "positioning_faults", "operating_point", "model_version"),
    # Only a node has the rest.
    *("received", "origin", "accession_key", "patient_key"),
    *("reviewed", "judged_true", "judged_false", "judged_unsure", "judged_missed"),
)
# A spreadsheet would run a cell that begins with one of these. The apostrophe is among them so that it can be undone.
_ESCAPED_STARTS = frozenset("=+-@\t\r\n'")
_ROWS_AT_ONCE = 500


def exam_row(findings: dict[str, Any]) -> dict[str, Any]:
    """From the content of a findings.json. A count is None where its search ran on no view."""
    images = findings["images"]
    names = [view_name(image["laterality"] or "", image["view"]) for image in images]
    faults = [(image.get("positioning") or {}).get("faults") for image in images]
    return {
        **{column: findings[column] for column in COLUMNS if column in findings},
        "device": findings["device"],
        "left_score": findings["breast_scores"]["L"],
        "right_score": findings["breast_scores"]["R"],
        "marks": _count(images, "candidates", "calcifications"),
        "mass_marks": _count(images, "candidates"),
        "calcification_marks": _count(images, "calcifications"),
        "views": len(images),
        "views_analysed": sum(image["analysed"] for image in images),
        "missing_views": ", ".join(findings["missing_views"]),
        "views_not_analysed": ", ".join(
            name for name, image in zip(names, images, strict=True) if not image["analysed"]
        ),
        "views_with_positioning_faults": sum(map(bool, faults)),
        "positioning_faults": "; ".join(
            f"{name} {', '.join(own)}" for name, own in zip(names, faults, strict=True) if own
        ),
        "operating_point": str(findings["operating_point"]),
    }


def as_csv(rows: Iterable[Sequence[object]], header: Sequence[str] = COLUMNS) -> Iterator[str]:
    """In pieces, so that a table of any length takes little memory."""
    lines = chain([header], rows)
    while batch := list(islice(lines, _ROWS_AT_ONCE)):
        csv.writer(text := io.StringIO()).writerows(
            [f"'{cell}" if type(cell) is str and cell[:1] in _ESCAPED_STARTS else cell for cell in row] for row in batch
        )
        yield text.getvalue()


def unescaped(cell: str) -> str:
    return cell.removeprefix("'")


def _count(images: list[dict[str, Any]], *keys: str) -> int | None:
    searches = [image[key] for image in images for key in keys if image[key] is not None]
    return sum(map(len, searches)) if searches else None
