"""Digests that are stored in the ledger, so their form may change only with a migration."""

import os
from pathlib import Path

import xxhash

_SEALED_BYTES = 2**16


def content_digest(*content: object) -> str:
    return xxhash.xxh3_128_hexdigest(repr(content).encode())


def seal_of(path: Path) -> str | None:
    """Of a file's size and both its ends, which is what a crash or a full disk damages. None if it is no DICOM file."""
    try:
        with path.open("rb") as file:
            start, size = file.read(_SEALED_BYTES), file.seek(0, os.SEEK_END)
            file.seek(max(size - _SEALED_BYTES, 0))
            return f"{size} {xxhash.xxh3_64_hexdigest(start + file.read())}" if start[128:132] == b"DICM" else None
    except OSError:
        return None
