"""Decoding JPEG 2000 and HTJ2K strictly (ITU-T T.800)."""

import logging
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import imagecodecs
import numpy as np

_START_AND_SIZE, _START_OF_TILE_PART = b"\xff\x4f\xff\x51", b"\xff\x90"
_LOG_WARNINGS = 2  # imagecodecs' level of verbosity


def decode(data: bytes, shape: tuple[int, int]) -> np.ndarray:
    stream = data[data.index(_START_AND_SIZE) :]  # some encoders wrap it in a JP2 file, which adds nothing
    right, bottom, left, top, width, height, tiles_left, tiles_top, components = struct.unpack_from(">8IH", stream, 8)
    # OpenJPEG allocates whatever the stream claims, so compare that with the header first.
    if (bottom - top, right - left, components) != (*shape, 1):
        raise ValueError("the JPEG 2000 stream's size is not the header's")
    # It also leaves a missing tile blank without a word.
    if not _has_whole_tiles(stream, -((tiles_left - right) // width) * -((tiles_top - bottom) // height)):
        raise ValueError("the JPEG 2000 stream lacks a part of the image")
    with _warnings_as_errors():
        return imagecodecs.jpeg2k_decode(stream, verbose=_LOG_WARNINGS)


def _has_whole_tiles(stream: bytes, count: int) -> bool:
    position = 2
    while not stream.startswith(_START_OF_TILE_PART, position):
        position += 2 + struct.unpack_from(">H", stream, position + 2)[0]
    parts_to_come = {}
    while stream.startswith(_START_OF_TILE_PART, position):
        tile, length, part, parts = struct.unpack_from(">HIBB", stream, position + 4)
        parts_to_come[tile] = parts - part - 1  # an encoder may leave the number of parts at 0
        position += length or len(stream)
    return len(parts_to_come) == count and max(parts_to_come.values()) <= 0


@contextmanager
def _warnings_as_errors() -> Iterator[None]:
    """imagecodecs hands OpenJPEG's warnings to its logger."""
    complaints: list[str] = []
    thread, logger = threading.get_ident(), logging.getLogger("imagecodecs")

    def note(record: logging.LogRecord) -> bool:
        if threading.get_ident() != thread:
            return True
        complaints.append(record.getMessage())
        return False

    logger.addFilter(note)
    try:
        yield
    finally:
        logger.removeFilter(note)
    if complaints:
        raise ValueError(complaints[0])
