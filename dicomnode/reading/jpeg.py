"""Decoding JPEG strictly (ITU-T T.81).

libjpeg only warns when a scan holds too little or too much data, and imagecodecs discards the warning. The rows after
a gap are then shifted or grey. So the decoded pixels are checked against the length of the scan here.
"""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass

import imagecodecs
import numpy as np

_BASELINE, _EXTENDED, _LOSSLESS = 0xC0, 0xC1, 0xC3
_HUFFMAN_TABLES, _RESTART_INTERVAL, _START_OF_SCAN = 0xC4, 0xDD, 0xDA
_MARKER = re.compile(rb"\xff([^\x00\xff])")
_END_OF_IMAGE = b"\xff\xd9"
_WRONG_LENGTH = "the JPEG stream has lost or gained data"
_BLOCK = 8
_MOST_FILL_BYTES = 8  # libjpeg reads this far ahead, and does not complain of them
_MOST_FILL_BLOCKS = 4  # that the bits which fill the last byte can make
_ROWS_AT_ONCE = 32  # these stay in the processor's cache

# Table H.1: from the samples to the left (a), above (b) and above left (c).
_PREDICTORS: dict[int, Callable[..., np.ndarray]] = {
    1: lambda a, b, c: a,
    2: lambda a, b, c: b,
    3: lambda a, b, c: c,
    4: lambda a, b, c: a + b - c,
    5: lambda a, b, c: a + ((b.astype(np.int32) - c) >> 1),
    6: lambda a, b, c: b + ((a.astype(np.int32) - c) >> 1),
    7: lambda a, b, c: (a.astype(np.int32) + b) >> 1,
}


@dataclass(frozen=True)
class _Stream:
    is_lossless: bool
    precision: int
    shape: tuple[int, int]
    rows_offset: int  # where the stream states its number of rows
    code_lengths: np.ndarray  # of each category of difference
    predictor: int
    point_transform: int
    restart_interval: int  # in samples if lossless, else in blocks; 0 for none
    intervals: list[bytes]  # the coded data between restart markers


def decode(data: bytes, shape: tuple[int, int]) -> np.ndarray:
    stream = _parse(data)
    if stream.shape != shape:
        raise ValueError("the JPEG stream's size is not the header's")
    return _decode_lossless(data, stream) if stream.is_lossless else _decode_lossy(data, stream)


def _decode_lossless(data: bytes, stream: _Stream) -> np.ndarray:
    """Coded again with the stream's own table, each interval's pixels must take just the bytes that it holds."""
    pixels = imagecodecs.jpeg8_decode(data)
    samples = (pixels >> stream.point_transform if stream.point_transform else pixels).astype(np.uint16, copy=False)
    categories = np.frexp(np.arange(2**16).astype(np.int16).astype(np.float32))[1]
    cost = (stream.code_lengths[categories] + categories % 16).astype(np.uint8)  # category 16 has no further bits
    rows = stream.restart_interval // stream.shape[1] or len(samples)
    tops = range(0, len(samples), rows)
    if len(tops) != len(stream.intervals):
        raise ValueError(_WRONG_LENGTH)
    for top, coded in zip(tops, stream.intervals, strict=True):
        needed = -(-_coded_bits(samples[top : top + rows], stream, cost) // 8)
        spare = len(coded) - _stuffed_bytes(coded) - needed
        if not 0 <= spare <= _MOST_FILL_BYTES or coded[len(coded) - spare :].strip(b"\x00\xff"):
            raise ValueError(_WRONG_LENGTH)
    return pixels


def _coded_bits(samples: np.ndarray, stream: _Stream, cost: np.ndarray) -> int:
    """H.1.2.1: the first row is predicted from the left, and the first column from above."""
    first = np.array([1 << (stream.precision - stream.point_transform - 1)], np.uint16)
    bits = int(cost[np.diff(samples[0], prepend=first)].sum()) + int(cost[np.diff(samples[:, 0])].sum())
    for top in range(0, len(samples) - 1, _ROWS_AT_ONCE):
        part = samples[top : top + _ROWS_AT_ONCE + 1]
        predicted = _PREDICTORS[stream.predictor](part[1:, :-1], part[:-1, 1:], part[:-1, :-1])
        differences = part[1:, 1:] - predicted.astype(np.uint16, copy=False)
        bits += int(cost.take(differences).sum(dtype=np.uint32))
    return bits


def _stuffed_bytes(coded: bytes) -> int:
    """Each byte of all ones is followed by one that carries no data."""
    return int(np.count_nonzero(np.frombuffer(coded, np.uint8) == 0xFF))


def _decode_lossy(data: bytes, stream: _Stream) -> np.ndarray:
    """libjpeg paints blocks mid-grey once the data has run out. Asked for one more row of blocks, it shows where."""
    rows, columns = stream.shape
    down, across = -(-rows // _BLOCK), -(-columns // _BLOCK)
    at = stream.rows_offset
    taller = imagecodecs.jpeg8_decode(b"".join((data[:at], ((down + 1) * _BLOCK).to_bytes(2), data[at + 2 :])))

    def is_unpainted(block: int) -> bool:
        top, left = (_BLOCK * each for each in divmod(block, across))
        return bool((taller[top : top + _BLOCK, left : left + _BLOCK] == 1 << (stream.precision - 1)).all())

    blocks = down * across
    step = stream.restart_interval or blocks
    ends = [*range(step, blocks, step), blocks]
    has_spare_data = not is_unpainted(blocks + min(_MOST_FILL_BLOCKS, across - 1))
    if len(ends) != len(stream.intervals) or has_spare_data or any(is_unpainted(end - 1) for end in ends):
        raise ValueError(_WRONG_LENGTH)
    return taller[:rows]


def _parse(data: bytes) -> _Stream:
    tables: dict[int, np.ndarray] = {}
    starts, position = {}, 2
    while _START_OF_SCAN not in starts:
        if not (found := _MARKER.search(data, position)):
            raise ValueError("the JPEG stream has no scan")
        marker, start = ord(found[1]), found.end() + 2
        starts[marker], position = start, found.end() + int.from_bytes(data[found.end() : start])
        if marker == _HUFFMAN_TABLES:
            tables |= _code_lengths(data[start:position])
    process = next((marker for marker in (_BASELINE, _EXTENDED, _LOSSLESS) if marker in starts), None)
    if process is None:
        raise ValueError("the JPEG stream is of a process that DICOM does not use")
    precision, rows, columns, components = struct.unpack_from(">BHHB", data, starts[process])
    if components != 1:
        raise ValueError("the JPEG stream is not grey")
    table, predictor, point_transform = struct.unpack_from(">2xBBxB", data, starts[_START_OF_SCAN])
    interval = struct.unpack_from(">H", data, starts[_RESTART_INTERVAL])[0] if _RESTART_INTERVAL in starts else 0
    return _Stream(
        is_lossless=process == _LOSSLESS,
        precision=precision,
        shape=(rows, columns),
        rows_offset=starts[process] + 1,
        code_lengths=tables.get(table >> 4, np.zeros(256, np.uint8)),
        predictor=predictor,
        point_transform=point_transform & 0xF,
        restart_interval=interval,
        intervals=_intervals(data, position),
    )


def _code_lengths(segment: bytes) -> dict[int, np.ndarray]:
    """B.2.4.2: for each table, the length of each symbol's code."""
    tables = {}
    while segment:
        counts = list(segment[1:17])
        end = 17 + sum(counts)
        tables[segment[0]] = lengths = np.zeros(256, np.uint8)
        lengths[list(segment[17:end])] = np.repeat(np.arange(1, 17), counts)
        segment = segment[end:]
    return tables


def _intervals(data: bytes, position: int) -> list[bytes]:
    intervals: list[bytes] = []
    for found in _MARKER.finditer(data, position):
        intervals.append(data[position : found.start()].rstrip(b"\xff"))
        position = found.end()
        if ord(found[1]) != 0xD0 + (len(intervals) - 1) % 8:  # not the next restart marker
            if data.find(_END_OF_IMAGE, found.start()) >= 0:
                return intervals
            break
    raise ValueError("the JPEG stream is cut short")
