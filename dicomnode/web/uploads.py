"""Files that a person uploads, each with its name and its outcome. A zip file stands for the files in it."""

import lzma
import tempfile
import zipfile
import zlib
from dataclasses import dataclass, replace
from typing import IO, Any, Literal

from fastapi import HTTPException, Request
from python_multipart.multipart import parse_options_header

from dicomnode.network.receiving import CANNOT_UNDERSTAND, Receipt, Transfer
from dicomnode.reading.limits import LARGEST_MAMMOGRAM_BYTES
from dicomnode.service.node import Node
from dicomnode.web.multipart import Parts

_LARGEST_ZIP_BYTES = 4 * 2**30
_MOST_UNPACKED_BYTES = 4 * _LARGEST_ZIP_BYTES
_CHUNK_BYTES = 2**20
_OF_A_DAMAGED_ZIP = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError)


@dataclass(frozen=True)
class Upload:
    name: str
    outcome: Literal["taken", "skipped", "refused"]
    reason: str | None
    study_id: int | None


async def receive_uploads(request: Request, node: Node, transfer: Transfer) -> list[Upload]:
    parts = _NamedParts(node, transfer)
    try:
        await parts.receive(request)
    finally:
        if parts.zip_file:
            parts.zip_file.close()
    return parts.uploads


class _NamedParts(Parts):
    def __init__(self, node: Node, transfer: Transfer) -> None:
        super().__init__(node.intake, transfer)
        self.node, self.name = node, ""
        self.uploads: list[Upload] = []
        self.zip_file: IO[bytes] | None = None
        self._header = b""

    def callbacks(self) -> Any:
        return {
            "on_part_begin": self._begin_part,
            "on_header_value": self._add_to_header,
            "on_header_end": self._end_header,
            "on_part_data": self._write_part,
            "on_part_end": self._end_part,
        }

    def note(self, receipt: Receipt) -> None:
        assert self.spool
        if receipt.status == CANNOT_UNDERSTAND and self._is_not_dicom():
            receipt = replace(receipt, comment="it is not a DICOM file")
        if receipt.status:
            self.uploads.append(Upload(self.name, "refused", receipt.comment, receipt.study_id))
        else:
            outcome: Literal["taken", "skipped"] = "skipped" if receipt.skipped else "taken"
            self.uploads.append(Upload(self.name, outcome, receipt.skipped, receipt.study_id))
        super().note(receipt)

    def _is_not_dicom(self) -> bool:
        """A file may lack the preamble, and still name its class."""
        assert self.spool
        return (
            bool(self.spool.size)
            and self.spool.head()[128:132] != b"DICM"
            and not self.spool.header_text("SOPClassUID")
        )

    def _begin_part(self) -> None:
        self.begin()
        self.name = ""

    def _add_to_header(self, data: bytes, start: int, end: int) -> None:
        self._header = (self._header + data[start:end])[:4096]

    def _end_header(self) -> None:
        if name := parse_options_header(self._header)[1].get(b"filename"):
            self.name = name.decode(errors="replace")
        self._header = b""

    def _write_part(self, data: bytes, start: int, end: int) -> None:
        assert self.spool
        is_zip = self.name.lower().endswith(".zip") or data.startswith(b"PK\3\4", start, end)
        if is_zip and not self.spool.size and not self.zip_file:
            self.zip_file = tempfile.TemporaryFile(dir=self.node.ledger.folder)  # noqa: SIM115 (it spans callbacks)
        if not self.zip_file:
            self.write(data, start, end)
        elif self.zip_file.tell() > _LARGEST_ZIP_BYTES or not self.node.intake.has_room():
            raise HTTPException(413, f"A zip file must fit on the node's disk, and in {_LARGEST_ZIP_BYTES >> 30} GiB.")
        else:
            self.zip_file.write(data[start:end])

    def _end_part(self) -> None:
        assert self.spool
        if self.zip_file:
            with self.zip_file as file:
                self.zip_file = None
                self._unpack(file)
        elif self.name or self.spool.size or self.spool.problem:
            self.end()
        else:  # a browser sends an empty part for a file field that was left alone
            self.drop()
            self.spool = None

    def _unpack(self, file: IO[bytes]) -> None:
        try:
            archive = zipfile.ZipFile(file)
        except _OF_A_DAMAGED_ZIP:
            self.refuse("it is a damaged zip file")
            return
        members = [each for each in archive.infolist() if not each.is_dir() and "__MACOSX/" not in each.filename]
        if not members or sum(each.file_size for each in members) > _MOST_UNPACKED_BYTES:
            self.refuse(f"it unpacks to more than {_MOST_UNPACKED_BYTES >> 30} GiB" if members else "it is empty")
            return
        self.drop()
        zip_name = self.name
        for member in members:
            self.begin()
            self.name = f"{zip_name}/{member.filename}"
            if problem := self._copy(archive, member):
                self.refuse(problem)
            else:
                self.end()

    def _copy(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> str | None:
        assert self.spool
        try:
            with archive.open(member) as source:
                while source.tell() <= LARGEST_MAMMOGRAM_BYTES and (chunk := source.read(_CHUNK_BYTES)):
                    self.spool.write(chunk)
        except RuntimeError:
            return "the zip file has a password, or a compression that the node does not know"
        except _OF_A_DAMAGED_ZIP:
            return "it is damaged in the zip file"
        return None
