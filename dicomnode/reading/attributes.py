"""Reading attributes that may be absent, empty or malformed."""

import math
from functools import cache
from typing import Any

from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.sequence import Sequence
from pydicom.tag import Tag

from dicomnode.reading.limits import LARGEST_ATTRIBUTE_BYTES

_tag_of = cache(Tag)  # finding a keyword takes pydicom longer than reading its value


def values(dataset: Dataset, keyword: str) -> list[Any]:
    if (tag := _tag_of(keyword)) not in dataset:
        return []
    try:
        if getattr(dataset.get_item(tag), "length", 0) > LARGEST_ATTRIBUTE_BYTES:
            return []
        value = dataset[tag].value
    except Exception:  # pydicom parses a value on first use, and raises many kinds of error
        return []
    if isinstance(value, MultiValue | Sequence | list):
        return list(value)
    return [] if value is None or value == "" else [value]


def items(dataset: Dataset, keyword: str) -> list[Dataset]:
    return [item for item in values(dataset, keyword) if isinstance(item, Dataset)]


def text(dataset: Dataset, keyword: str) -> str:
    return "\\".join(map(str, values(dataset, keyword))).strip()


def terms(dataset: Dataset, keyword: str) -> list[str]:
    return [str(value).strip().upper() for value in values(dataset, keyword)]


def term(dataset: Dataset, keyword: str) -> str:
    return text(dataset, keyword).upper()


def numbers(dataset: Dataset, keyword: str) -> list[float]:
    """Empty unless every value is a finite number. Some devices write a decimal comma."""
    try:
        found = [float(str(value).replace(",", ".")) for value in values(dataset, keyword)]
    except ValueError:
        return []
    return found if all(map(math.isfinite, found)) else []


def number(dataset: Dataset, keyword: str, default: float) -> float:
    return next(iter(numbers(dataset, keyword)), default)
