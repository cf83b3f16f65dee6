"""Whether an image's pixel data is all there, and the same as another's, without decoding it."""

import os
import struct
from pathlib import Path
from typing import BinaryIO

import xxhash
from pydicom import Dataset
from pydicom.encaps import parse_fragments

from dicomnode.errors import NotAnalysable
from dicomnode.reading import limits
from dicomnode.reading.attributes import number
from dicomnode.reading.files import open_dataset, parse_header, skip_to_pixels

_UNDEFINED_LENGTH = 0xFFFFFFFF
_EXPLICIT_VRS = (b"OB", b"OW", b"UN")  # as the start of an implicit length, each would make it odd


def checked_length(header: Dataset, file: BinaryIO) -> int:
    """Takes the file from the pixel data's tag to its first byte."""
    pixels = number(header, "Rows", 0) * number(header, "Columns", 0)
    if pixels > limits.MOST_PIXELS:
        raise NotAnalysable(f"the image has more than the limit of {limits.MOST_PIXELS:,} pixels")
    position, size = file.tell(), file.seek(0, os.SEEK_END)
    file.seek(position)
    if size > limits.LARGEST_MAMMOGRAM_BYTES:
        raise NotAnalysable(f"the image is larger than the limit of {limits.LARGEST_MAMMOGRAM_BYTES >> 20} MiB")
    element = file.read(8)
    if element[4:6] in _EXPLICIT_VRS:  # whatever the transfer syntax says: some senders name the other one
        element += file.read(4)
    if len(element) < 8 or not pixels:
        raise NotAnalysable("the image has no pixel data")
    [length] = struct.unpack("<I" if header.original_encoding[1] else ">I", element[-4:])
    start = file.tell()
    if length == _UNDEFINED_LENGTH:
        length = _encapsulated_length(file)
    elif length < pixels * number(header, "BitsAllocated", 8) // 8:
        raise NotAnalysable("the pixel data is shorter than Rows and Columns need")
    if start + length > size:
        raise NotAnalysable("the pixel data is cut short")
    file.seek(start)
    return int(length)


def have_same_encoded_pixels(*paths: Path) -> bool:
    """Of images that `describe` finds sound."""
    try:
        return len(set(map(_digest, paths))) == 1
    except (NotAnalysable, OSError):
        return False


def _digest(path: Path) -> str:
    with open_dataset(path) as file:
        skip_to_pixels(file, header := parse_header(file))
        length = checked_length(header, file)
        depth = [number(header, keyword, 0) for keyword in ("BitsStored", "HighBit")]
        digest, buffer = xxhash.xxh3_128(repr(depth).encode()), memoryview(bytearray(2**18))
        while length and (count := file.readinto(buffer[:length])):
            digest.update(buffer[:count])
            length -= count
    return digest.hexdigest()


def _encapsulated_length(file: BinaryIO) -> int:
    start = file.tell()
    file.size_limit = limits.LARGEST_MAMMOGRAM_BYTES  # type: ignore[attr-defined]
    try:
        file.seek(parse_fragments(file)[1][-1] + 4)
    except (ValueError, IndexError) as error:
        raise NotAnalysable("the compressed pixel data is damaged") from error
    last_length = int.from_bytes(file.read(4), "little")
    return file.tell() + last_length - start
