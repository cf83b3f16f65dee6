"""A pydicom decoder plugin on imagecodecs, which is fast and permissively licensed."""

import struct
from collections.abc import Callable

import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.pixels import get_decoder, pixel_array
from pydicom.pixels.decoders.base import DecodeRunner

_PLUGIN = "imagecodecs"
_JPEG_2000_SIZE_MARKER = b"\xff\x4f\xff\x51"


def _decode_jpeg_2000(data: bytes, out: np.ndarray) -> np.ndarray:
    # OpenJPEG allocates whatever the stream claims, so compare that with the header first.
    right, bottom, left, top, *_, components = struct.unpack_from(">8IH", data, data.index(_JPEG_2000_SIZE_MARKER) + 8)
    if (bottom - top, right - left, components) != (*out.shape, 1):
        raise ValueError("the JPEG 2000 stream's size is not the header's")
    return imagecodecs.jpeg2k_decode(data)


def _decode_jpeg(data: bytes, out: np.ndarray) -> np.ndarray:
    # libjpeg paints the rest of a stream that ends early grey, which would read as a clean breast.
    if b"\xff\xd9" not in data[-64:] and not data.rstrip(b"\0").endswith(b"\xff\xd9"):
        raise ValueError("the JPEG stream is cut short")
    return imagecodecs.jpeg8_decode(data, out=out)


def _decode_rle(data: bytes, out: np.ndarray) -> np.ndarray:
    return np.frombuffer(imagecodecs.dicomrle_decode(data, out.dtype, out=out.nbytes), out.dtype).reshape(out.shape)


_CODECS: dict[str, Callable[..., np.ndarray]] = {
    uid.RLELossless: _decode_rle,
    uid.JPEGLosslessSV1: _decode_jpeg,
    uid.JPEGLossless: _decode_jpeg,
    uid.JPEGLSLossless: imagecodecs.jpegls_decode,
    uid.JPEG2000Lossless: _decode_jpeg_2000,
    uid.HTJ2KLossless: _decode_jpeg_2000,
    uid.HTJ2KLosslessRPCL: _decode_jpeg_2000,
    uid.JPEGBaseline8Bit: _decode_jpeg,
    uid.JPEGExtended12Bit: _decode_jpeg,
    uid.JPEGLSNearLossless: imagecodecs.jpegls_decode,
    uid.JPEG2000: _decode_jpeg_2000,
    uid.HTJ2K: _decode_jpeg_2000,
}
LOSSY_SYNTAXES = [uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K]
DECODED_SYNTAXES = [*uid.UncompressedTransferSyntaxes, *map(uid.UID, _CODECS)]

# pydicom looks these two names up in a plugin's module.
DECODER_DEPENDENCIES = dict.fromkeys(_CODECS, (_PLUGIN,))


def is_available(syntax: str) -> bool:
    return syntax in _CODECS


def decode_frame(data: bytes, runner: DecodeRunner) -> bytes:
    precision = runner.get_option("jls_precision") or _jpeg_precision(data) or runner.bits_allocated
    out = np.empty((runner.rows, runner.columns), np.uint8 if precision <= 8 else np.uint16)
    frame = _CODECS[runner.transfer_syntax](data, out=out)
    runner.set_option("bits_allocated", 8 * frame.itemsize)
    return frame.tobytes()


def _jpeg_precision(data: bytes) -> int | None:
    """From the start-of-frame segment: encoders put 8-bit streams in 16-bit objects."""
    position = 2
    while data[position] == 0xFF and data.startswith(b"\xff\xd8"):
        if data[position + 1] in (0xC0, 0xC1, 0xC3):
            return data[position + 4]
        position += 2 + int.from_bytes(data[position + 2 : position + 4])
    return None


def stored_pixels(dataset: Dataset) -> np.ndarray:
    plugin = _PLUGIN if dataset.file_meta.TransferSyntaxUID in _CODECS else ""
    pixels = pixel_array(dataset, index=0, decoding_plugin=plugin, raw=True)
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)


for _syntax in _CODECS:
    get_decoder(_syntax).add_plugin(_PLUGIN, (__name__, decode_frame.__name__))
