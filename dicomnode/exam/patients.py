"""Whether two objects of one study are of one patient."""

import re
import unicodedata
from typing import NamedTuple


class Patient(NamedTuple):
    id: str
    issuer: str
    name: str


def is_one_patient(first: Patient, second: Patient) -> bool:
    """The IDs must be equal. Devices write a name in many ways, so the rest need only not contradict each other."""
    if first.id != second.id or (first.issuer and second.issuer and first.issuer != second.issuer):
        return False
    if not first.id:
        return _words(first.name) == _words(second.name)
    # A name has up to three spellings: alphabetic, ideographic and phonetic.
    ours, theirs = (list(filter(None, map(_words, patient.name.split("=")))) for patient in (first, second))
    return not ours or not theirs or any(_is_one_name(one, other) for one in ours for other in theirs)


def _words(name: str) -> list[str]:
    plain = re.sub(r"[^\w\s^,=-]", "", unicodedata.normalize("NFKD", name.casefold()))
    return re.findall(r"\w+", plain)


def _is_one_name(first: list[str], second: list[str]) -> bool:
    """In any order, with words left out or cut short."""
    shorter, longer = sorted((first, second), key=len)
    unmatched = sorted(longer, key=len, reverse=True)
    for word in sorted(shorter, key=len, reverse=True):
        alike = (
            [word]
            if word in unmatched
            else [each for each in unmatched if each.startswith(word) or word.startswith(each)]
        )
        if not alike:
            return "".join(first) == "".join(second)
        unmatched.remove(alike[0])
    return True
