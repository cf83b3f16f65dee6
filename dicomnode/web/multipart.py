"""Streaming the files of a multipart request into the node."""

from dataclasses import replace

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from python_multipart.exceptions import MultipartParseError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import ClientDisconnect

from dicomnode.network.receiving import CANNOT_UNDERSTAND, Receipt, Receiver, Spool, Transfer

_MOST_PARTS = 10_000


class _Parts:
    def __init__(self, receiver: Receiver, transfer: Transfer, only_study: str | None) -> None:
        self.receiver, self.transfer, self.only_study = receiver, transfer, only_study
        self.receipts: list[Receipt] = []
        self.spool: Spool | None = None

    def begin(self) -> None:
        if len(self.receipts) >= _MOST_PARTS:
            raise HTTPException(413, f"A request may hold {_MOST_PARTS} files at most.")
        self.spool = self.receiver.spool(self.transfer)

    def write(self, data: bytes, start: int, end: int) -> None:
        assert self.spool
        self.spool.write(memoryview(data)[start:end])

    def end(self) -> None:
        assert self.spool
        spool, self.spool = self.spool, None
        if self.only_study and spool.study_uid() not in ("", self.only_study):
            spool.close()
            self.note(spool, Receipt(CANNOT_UNDERSTAND, "it belongs to another study than the address names"))
        else:
            self.note(spool, self.receiver.store(self.transfer, spool))

    def note(self, spool: Spool, receipt: Receipt) -> None:
        """Every receipt names its object, if the object's first bytes do."""
        if not receipt.sop_uid:
            sop_class, sop_uid = (spool.header_text(keyword) for keyword in ("SOPClassUID", "SOPInstanceUID"))
            receipt = replace(receipt, sop_class=sop_class, sop_uid=sop_uid)
        self.receipts.append(receipt)


async def receive_parts(
    request: Request, receiver: Receiver, transfer: Transfer, only_study: str | None = None
) -> list[Receipt]:
    """Ends the transfer."""
    parts = _Parts(receiver, transfer, only_study)
    try:
        media_type, options = parse_options_header(request.headers.get("content-type"))
        if not media_type.lower().startswith(b"multipart/") or b"boundary" not in options:
            raise HTTPException(415, "Send DICOM files in a multipart request.")
        parser = MultipartParser(
            options[b"boundary"], {"on_part_begin": parts.begin, "on_part_data": parts.write, "on_part_end": parts.end}
        )
        async for chunk in request.stream():
            await run_in_threadpool(parser.write, chunk)
    except (MultipartParseError, ValueError, ClientDisconnect) as error:
        raise HTTPException(400, "The multipart request is malformed.") from error
    finally:
        await run_in_threadpool(receiver.end, transfer)
    if parts.spool:
        parts.note(parts.spool, Receipt(CANNOT_UNDERSTAND, "the request ended in the middle of a file"))
    if not parts.receipts:
        raise HTTPException(400, "The request holds no file.")
    return parts.receipts
