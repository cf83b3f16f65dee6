"""What every way in hands to the node."""

import contextlib
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, Protocol

from dicomnode.config import Peer
from dicomnode.reading import triage
from dicomnode.reading.attributes import text
from dicomnode.reading.files import open_dataset, parse_header, read_file_meta
from dicomnode.reading.limits import LARGEST_MAMMOGRAM_BYTES

SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
_HEADER_BYTES = 4 * 2**20  # kept of objects whose pixels are not needed
_BATCH_BYTES = 2**20


class Spool:
    """An incoming DICOM file on its way to disk. Writing never raises, so that the sender can be told why."""

    def __init__(self, path: Path, problem: str | None = None) -> None:
        self.path = path
        self.problem = problem
        self.size = 0
        self._limit = _HEADER_BYTES
        self._file: BinaryIO | None = None
        self._head: list[bytes] = []
        self._head_size = 0
        self._header_texts: dict[str, str] = {}
        self._written_back = 0
        self._file_lock = threading.Lock()

    def write(self, data: bytes | memoryview) -> None:
        if self._head_size < _HEADER_BYTES:
            self._head.append(bytes(data))
            self._head_size += len(data)
        if self.size > self._limit or not data:
            return
        with self._noting_errors():
            if not self.problem:
                self.size += len(data)
                self._file = self._file or self.path.open("xb", _BATCH_BYTES)
                self._file.write(data)
                self._start_writing_back(self._file)
        if self.size > self._limit == _HEADER_BYTES:  # the header decides how much is kept
            self.flush()
            if self.may_be_mammogram():
                self._limit = LARGEST_MAMMOGRAM_BYTES

    def flush(self) -> None:
        """Afterwards the file holds all that was written, or `problem` says why not."""
        with self._noting_errors():
            if self._file and not self.problem:
                self._file.flush()

    def may_be_mammogram(self) -> bool:
        """True unless what has arrived shows that its pixels are not needed."""
        with contextlib.suppress(Exception):
            with self.path.open("rb") as file:
                sop_class = text(read_file_meta(file), "MediaStorageSOPClassUID")
            if sop_class not in triage.OTHER_VIEW_CLASSES:
                return sop_class in ("", *triage.MAMMOGRAM_CLASSES)
            with open_dataset(self.path) as file:
                header = parse_header(file)
                is_cut_short = not file.read(1)
            return is_cut_short or (not triage.why_not_a_view(header) and triage.needs_pixels(header))
        return True

    def head(self) -> bytes:
        """The object's first bytes, which are kept in memory so that even one that cannot be stored can be named."""
        return b"".join(self._head)

    def header_text(self, keyword: str) -> str:
        """Empty until the attribute has arrived whole."""
        if keyword not in self._header_texts:
            with contextlib.suppress(Exception), open_dataset(self.head()) as file:
                header = parse_header(file)
                if max(header.keys()) > header[keyword].tag:
                    self._header_texts[keyword] = text(header, keyword)
        return self._header_texts.get(keyword, "")

    def study_uid(self) -> str:
        return self.header_text("StudyInstanceUID")

    def sync(self) -> None:
        assert self._file
        os.fsync(self._file.fileno())

    def close(self, keep: bool = False) -> None:
        with self._file_lock, contextlib.suppress(OSError):
            self.problem = self.problem or "the transfer has ended"
            if self._file:
                self._file.close()
        if not keep:
            self.path.unlink(missing_ok=True)

    @contextlib.contextmanager
    def _noting_errors(self) -> Iterator[None]:
        with self._file_lock:
            try:
                yield
            except OSError as error:
                self.problem = f"cannot write to disk: {error.strerror}"

    def _start_writing_back(self, file: BinaryIO) -> None:
        """On this advice Linux starts to write new pages, and keeps them. Little is then left for the fsync."""
        start, end = self._written_back, (self.size // _BATCH_BYTES - 1) * _BATCH_BYTES
        if end > start and hasattr(os, "posix_fadvise"):
            os.posix_fadvise(file.fileno(), start, end - start, os.POSIX_FADV_DONTNEED)
            self._written_back = end


@dataclass(eq=False)
class Transfer:
    """An association or an HTTP request."""

    actor: str
    peer: Peer | None  # none for uploads in the console
    spools: set[Spool] = field(default_factory=set)
    study_ids: set[int] = field(default_factory=set)


@dataclass(frozen=True)
class Receipt:
    status: int
    comment: str = ""
    sop_class: str = ""
    sop_uid: str = ""
    skipped: str | None = None  # why an object that was accepted is not analysed
    study_id: int | None = None


class Receiver(Protocol):
    def begin(self, actor: str, peer: Peer | None) -> Transfer: ...
    def spool(self, transfer: Transfer) -> Spool: ...
    def store(self, transfer: Transfer, spool: Spool, fetched_by: str | None = None) -> Receipt: ...
    def end(self, transfer: Transfer) -> None: ...
