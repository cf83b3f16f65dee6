"""The forms in which texts that people type or respell are compared."""

import re
import unicodedata

# Letters whose mark is no accent to Unicode.
_PLAIN_LETTERS = str.maketrans(dict(zip("łøđðħŧı", "loddhti", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th"})


def without_accents(text: str) -> str:
    return "".join(each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))


def typed_words(text: str) -> list[str]:
    """O'Neil-Łukasik has the one word "oneillukasik"."""
    words = (re.sub(r"[\W_ʼ]", "", word) for word in re.split(r"[\s^=,]", _plain(text)))  # noqa: RUF001
    return list(filter(None, words))


def name_words(name: str) -> set[str]:
    """All that a search may begin with: each word, each part of a word, and each spelling of the name run together."""
    run_together = ("".join(typed_words(spelling)) for spelling in name.split("="))
    return {*typed_words(name), *re.findall(r"[^\W_]+", _plain(name)), *run_together} - {""}


def _plain(text: str) -> str:
    return without_accents(text).casefold().translate(_PLAIN_LETTERS)


def identifier_form(identifier: str) -> str:
    """A spreadsheet drops a number's leading zeros, and may add ".0". Keyed digests of this form are stored."""
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", identifier.strip().casefold())
