"""Which bits of a decoded word hold the pixel's value."""

from dataclasses import dataclass, replace

import numpy as np
from pydicom import Dataset, uid

from dicomnode.reading.attributes import number

_SAMPLED_ROWS = 64


@dataclass(frozen=True)
class _Field:
    depth: int
    shift: int
    signed: bool

    def of(self, words: np.ndarray) -> np.ndarray:
        width = 8 * words.itemsize
        typed = words.view(f"{'i' if self.signed else 'u'}{words.itemsize}")
        if self.depth == width:
            return typed
        raised = typed << (width - self.depth - self.shift)
        return np.right_shift(raised, width - self.depth, out=raised)

    def roughness(self, words: np.ndarray) -> int:
        return int(np.abs(np.diff(self.of(words).astype(np.int32))).sum())


def stored_values(words: np.ndarray, header: Dataset) -> tuple[np.ndarray, int]:
    """The values, in the narrowest type that holds them, and their depth."""
    used_depth = int(words.view(f"u{words.itemsize}").max()).bit_length()
    field = _field(words, header, used_depth)
    has_stray_bits = field.signed or field.shift or used_depth > field.depth
    values = field.of(words) if has_stray_bits else words
    return values.astype(f"{values.dtype.kind}{1 if field.depth <= 8 else 2}", copy=False), field.depth


def _field(words: np.ndarray, header: Dataset, used_depth: int) -> _Field:
    """Bits Stored and High Bit count, unless the words themselves contradict them."""
    width, signed = 8 * words.itemsize, bool(number(header, "PixelRepresentation", 0))
    stated = _Field(int(number(header, "BitsStored", width)), 0, signed)
    used = _Field(used_depth, 0, signed)
    if used.depth <= stated.depth:  # whatever High Bit says: codecs move the values down, and headers can be wrong
        return stated
    if 0 < (shift := int(number(header, "HighBit", 0)) + 1 - stated.depth) <= width - stated.depth:
        return replace(stated, shift=shift)
    if signed and np.array_equal(stated.of(words), words):  # the upper bits only repeat the sign
        return stated
    syntax = header.file_meta.TransferSyntaxUID
    if syntax.is_compressed and syntax != uid.RLELossless:  # PS3.5 8.2: the stream's own depth decides
        return used
    # The upper bits hold an overlay, or else values deeper than stated. Read wrongly, either adds steps to the image.
    sample = np.ascontiguousarray(words[:: max(1, len(words) // _SAMPLED_ROWS)])
    return min(stated, used, key=lambda field: field.roughness(sample))
