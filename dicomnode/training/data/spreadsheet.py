"""CSV files as people and spreadsheets save them."""

import csv
import io
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from pathlib import Path

from dicomnode.errors import UserError

_MOST_TITLE_ROWS = 50


def snake_case(heading: str) -> str:
    return heading.lower().replace(" ", "_")


def read_rows(
    path: Path, required: Collection[str], name_of: Callable[[str], str] = snake_case, errors: str = "strict"
) -> Iterator[tuple[str, dict[str, str]]]:
    """Where each row stands, and its cells by the names of their columns. The header may have a title above it."""
    try:
        text = path.read_text(encoding="utf-8-sig", errors=errors)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UserError(f'{path} is not UTF-8: save it as "CSV UTF-8"') from error
    if "\0" in text:
        raise UserError(f'{path} is no CSV file in UTF-8: save it as "CSV UTF-8"')
    try:
        separator, start, header = _find_header(text, required, name_of)
        if missing := set(required) - set(header):
            raise UserError(f"{path} has no column named {', '.join(sorted(missing))}")
        if repeated := {name for name in header if name and header.count(name) > 1}:
            raise UserError(f"{path} has two columns named {', '.join(sorted(repeated))}")
        for number, cells in islice(_lines(text, separator), start + 1, None):
            where = f"{path.name} row {number}"
            if any(cells[len(header) :]):
                raise UserError(f"{where}: there are more cells than columns; quote a cell that holds the separator")
            if list(map(name_of, cells[:1])) != header[:1] or list(map(name_of, cells)) != header:  # two files in one
                yield where, dict(zip(header, cells + [""] * len(header), strict=False))
    except csv.Error as error:
        raise UserError(f"{path} is no CSV file: {error}") from error


def _find_header(text: str, required: Collection[str], name_of: Callable[[str], str]) -> tuple[str, int, list[str]]:
    """The first row that has the most of the required columns, under any separator."""
    rows = [
        (separator, index, list(map(name_of, cells)))
        for separator in ",;\t|"
        for index, (_, cells) in enumerate(islice(_lines(text, separator), _MOST_TITLE_ROWS))
    ]
    return max(rows, key=lambda row: (len(set(required) & set(row[2])), len(row[2]) > 1), default=(",", 0, []))


def _lines(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader if "".join(cells).strip())
