"""A pydicom decoder plugin on imagecodecs, which is fast and permissively licensed."""

import threading
from collections.abc import Callable
from typing import Any

import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.pixels import get_decoder, pixel_array
from pydicom.pixels.decoders.base import DecodeRunner
from pydicom.pixels.utils import get_expected_length

from dicomnode.reading import jpeg, jpeg_2000

_PLUGIN = "imagecodecs"
_registering = threading.Lock()


def _decode_jpeg_ls(data: bytes, runner: DecodeRunner) -> np.ndarray:
    # Encoders put 8-bit streams in 16-bit objects. CharLS refuses an array of another size than the stream's.
    dtype = np.uint8 if runner.get_option("jls_precision") <= 8 else np.uint16
    return imagecodecs.jpegls_decode(data, out=np.empty((runner.rows, runner.columns), dtype))


def _decode_rle(data: bytes, runner: DecodeRunner) -> np.ndarray:
    dtype = np.dtype(f"u{runner.bits_allocated // 8}")
    decoded = imagecodecs.dicomrle_decode(data, dtype, out=runner.rows * runner.columns * dtype.itemsize)
    return np.frombuffer(decoded, dtype).reshape(runner.rows, runner.columns)


def _decode_jpeg(data: bytes, runner: DecodeRunner) -> np.ndarray:
    return jpeg.decode(data, (runner.rows, runner.columns))


def _decode_jpeg_2000(data: bytes, runner: DecodeRunner) -> np.ndarray:
    return jpeg_2000.decode(data, (runner.rows, runner.columns))


_CODECS: dict[str, Callable[[bytes, DecodeRunner], np.ndarray]] = {
    uid.RLELossless: _decode_rle,
    uid.JPEGLosslessSV1: _decode_jpeg,
    uid.JPEGLossless: _decode_jpeg,
    uid.JPEGLSLossless: _decode_jpeg_ls,
    uid.JPEG2000Lossless: _decode_jpeg_2000,
    uid.HTJ2KLossless: _decode_jpeg_2000,
    uid.HTJ2KLosslessRPCL: _decode_jpeg_2000,
    uid.JPEGBaseline8Bit: _decode_jpeg,
    uid.JPEGExtended12Bit: _decode_jpeg,
    uid.JPEGLSNearLossless: _decode_jpeg_ls,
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
    frame = _CODECS[runner.transfer_syntax](data, runner)
    if frame.itemsize > 2:
        raise ValueError("the stream is deeper than 16 bits")
    runner.set_option("bits_allocated", 8 * frame.itemsize)
    return frame.tobytes()


def stored_pixels(dataset: Dataset) -> np.ndarray:
    """The first frame, with every bit that was sent. Raises ValueError or RuntimeError if the data is damaged."""
    syntax = dataset.file_meta.TransferSyntaxUID
    options: dict[str, Any] = {}
    if syntax in _CODECS:
        _register(syntax)
        # A stream may be deeper than the header says. Only RLE does not state its depth.
        options = {"decoding_plugin": _PLUGIN} | ({} if syntax == uid.RLELossless else {"bits_allocated": 16})
    elif len(dataset.PixelData) - get_expected_length(dataset) >= min(dataset.Rows, dataset.Columns):
        raise ValueError("there are more pixels than Rows and Columns hold")  # pydicom would warn, and shear them
    words = pixel_array(dataset, index=0, raw=True, view_only=True, correct_unused_bits=False, **options)
    return words.astype(words.dtype.newbyteorder("="), copy=False)


def _register(syntax: str) -> None:
    decoder = get_decoder(syntax)
    with _registering:
        if _PLUGIN not in decoder.available_plugins:
            decoder.add_plugin(_PLUGIN, (__name__, decode_frame.__name__))
