"""Opening DICOM files within the limits."""

import io
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from pydicom import Dataset, uid
from pydicom.filereader import read_dataset, read_partial, read_preamble

from dicomnode.errors import NotAnalysable
from dicomnode.reading import limits
from dicomnode.reading.attributes import text
from dicomnode.reading.frame_groups import lift_first_frame
from dicomnode.reading.triage import OTHER_VIEW_CLASSES

_CHUNK_BYTES = 2**20
_LAST_HEADER_GROUP = 0x7000
_PIXEL_TAGS = (0x7FE00008, 0x7FE00009, 0x7FE00010)


class _MeteredFile(io.BufferedReader):
    """Stops pydicom before a header made of millions of attributes fills the memory."""

    reads = 0
    size_limit = limits.LARGEST_HEADER_BYTES

    def read(self, size: int | None = -1) -> bytes:
        self.reads += 1
        if self.reads > limits.MOST_HEADER_READS or self.tell() + (size or 0) > self.size_limit:
            raise NotAnalysable("the header is damaged, or larger than the limit")
        return super().read(size)


def read_file_meta(file: BinaryIO) -> Dataset:
    """Leaves the file at the start of the data set. Files saved without meta information have an empty one."""
    read_preamble(file, force=True)
    return read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)


@contextmanager
def open_dataset(source: Path | bytes, size_limit: int = limits.LARGEST_HEADER_BYTES) -> Iterator[_MeteredFile]:
    """The file, inflated if need be: pydicom would inflate it in memory, and without a limit."""
    with _MeteredFile(_open(source)) as file:
        file.size_limit = size_limit
        meta = read_file_meta(file)
        if meta.get("TransferSyntaxUID") != uid.DeflatedExplicitVRLittleEndian:
            file.seek(0)
            yield file
            return
        with tempfile.TemporaryFile() as inflated, _open(source) as deflated:
            deflated.seek(file.tell())
            _inflate(deflated, inflated)
            inflated.seek(0)
            with _MeteredFile(io.FileIO(inflated.fileno(), closefd=False)) as plain:
                plain.size_limit = size_limit
                yield plain


def parse_header(file: BinaryIO) -> Dataset:
    """Stops at the pixel data, or at the private groups just before it, where Hologic may hide a whole volume."""
    return _parse(file, lambda tag, *_: tag in _PIXEL_TAGS or (tag.is_private and tag.group > _LAST_HEADER_GROUP))


def skip_to_pixels(file: BinaryIO, header: Dataset) -> None:
    """From where `parse_header` stopped."""
    implicit, little_endian = map(bool, header.original_encoding)
    read_dataset(file, implicit, little_endian, stop_when=lambda tag, *_: tag in _PIXEL_TAGS)


def _parse(file: BinaryIO, stop_when: Callable[..., bool] | None = None) -> Dataset:
    """With the attributes that some devices keep elsewhere put where a mammogram has them."""
    dataset = read_partial(file, stop_when, force=True)
    for keyword in ("SOPClassUID", "SOPInstanceUID"):
        if not text(dataset, keyword):
            dataset.add_new(keyword, "UI", text(dataset.file_meta, f"MediaStorage{keyword}"))
    if text(dataset, "SOPClassUID") in OTHER_VIEW_CLASSES:
        lift_first_frame(dataset)
    if not dataset.file_meta.get("TransferSyntaxUID"):
        implicit, little_endian = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little_endian else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    return dataset


def read_whole(path: Path) -> Dataset:
    """For an image that `describe` has read, so any trouble is with the file as it is now."""
    try:
        with open_dataset(path, 2 * limits.LARGEST_MAMMOGRAM_BYTES) as file:
            dataset = _parse(file)
    except MemoryError:
        raise
    except Exception as error:  # pydicom raises many kinds of error on malformed data
        raise NotAnalysable(
            f"its file cannot be read: {getattr(error, 'strerror', None) or 'it is damaged'}"
        ) from error
    if "PixelData" not in dataset:
        raise NotAnalysable("its file cannot be read: it is empty or cut short")
    return dataset


class _Bytes(io.BytesIO):
    name = ""  # pydicom asks every buffered file for one


def _open(source: Path | bytes) -> Any:
    return _Bytes(source) if isinstance(source, bytes) else io.FileIO(source)


def _inflate(source: BinaryIO, target: BinaryIO) -> None:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    while not inflater.eof and (data := inflater.unconsumed_tail or source.read(_CHUNK_BYTES)):
        target.write(inflater.decompress(data, _CHUNK_BYTES))
        if target.tell() > limits.LARGEST_MAMMOGRAM_BYTES:
            return  # the caller finds the pixels cut short
    target.write(inflater.flush())
