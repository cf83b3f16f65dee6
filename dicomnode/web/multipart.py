"""Streaming the files of a multipart request into the node."""

from dataclasses import replace
from typing import Any

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from python_multipart.exceptions import MultipartParseError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import ClientDisconnect

from dicomnode.network.receiving import CANNOT_UNDERSTAND, Receipt, Receiver, Spool, Transfer

_MOST_PARTS = 10_000


class Parts:
    """Each part of the request is one DICOM object."""

    def __init__(self, receiver: Receiver, transfer: Transfer, only_study: str | None = None) -> None:
        self.receiver, self.transfer, self.only_study = receiver, transfer, only_study
        self.receipts: list[Receipt] = []
        self.spool: Spool | None = None

    async def receive(self, request: Request) -> None:
        """Ends the transfer."""
        try:
            media_type, options = parse_options_header(request.headers.get("content-type"))
            if not media_type.lower().startswith(b"multipart/") or b"boundary" not in options:
                raise HTTPException(415, "Send DICOM files in a multipart request.")
            parser = MultipartParser(options[b"boundary"], self.callbacks())
            async for chunk in request.stream():
                await run_in_threadpool(parser.write, chunk)
        except (MultipartParseError, ValueError, ClientDisconnect) as error:
            raise HTTPException(400, "The multipart request is malformed.") from error
        finally:
            await run_in_threadpool(self.receiver.end, self.transfer)
        if self.spool:
            self.refuse("the request ended in the middle of a file")
        if not self.receipts:
            raise HTTPException(400, "The request holds no file.")

    def callbacks(self) -> Any:
        return {"on_part_begin": self.begin, "on_part_data": self.write, "on_part_end": self.end}

    def begin(self) -> None:
        if len(self.receipts) >= _MOST_PARTS:
            raise HTTPException(413, f"A request may hold {_MOST_PARTS} files at most.")
        self.spool = self.receiver.spool(self.transfer)

    def write(self, data: bytes, start: int, end: int) -> None:
        assert self.spool
        self.spool.write(memoryview(data)[start:end])

    def end(self) -> None:
        assert self.spool
        if self.only_study and self.spool.study_uid() not in ("", self.only_study):
            self.refuse("it belongs to another study than the address names")
        else:
            self.note(self.receiver.store(self.transfer, self.spool))

    def refuse(self, reason: str) -> None:
        self.drop()
        self.note(Receipt(CANNOT_UNDERSTAND, reason))

    def drop(self) -> None:
        assert self.spool
        self.spool.close()
        self.transfer.spools.discard(self.spool)

    def note(self, receipt: Receipt) -> None:
        """Every receipt names its object, if the object's first bytes do."""
        assert self.spool
        if not receipt.sop_uid:
            sop_class, sop_uid = (self.spool.header_text(keyword) for keyword in ("SOPClassUID", "SOPInstanceUID"))
            receipt = replace(receipt, sop_class=sop_class, sop_uid=sop_uid)
        self.receipts.append(receipt)
        self.spool = None
