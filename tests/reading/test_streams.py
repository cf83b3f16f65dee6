"""A whole stream is decoded, and one that has lost or gained data is named."""

import io
import re
import subprocess
import sys

import cv2
import imagecodecs
import numpy as np
import pytest
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate, get_frame

from dicomnode.errors import NotAnalysable
from dicomnode.reading import jpeg, jpeg_2000
from dicomnode.reading.decoders import DECODED_SYNTAXES
from dicomnode.reading.mammogram import read_mammogram
from tests.harness import images
from tests.harness.programs import run

DAMAGE = {
    "gap": lambda stream, at, count: stream[:at] + stream[at + count :],
    "repeat": lambda stream, at, count: stream[: at + count] + stream[at:],
    "early end": lambda stream, at, _: stream[:at] + stream[-2:],
}


@pytest.fixture(scope="module")
def image():
    return images.study()[images.L_MLO]


def read(image, folder):
    return read_mammogram(*images.save([image], folder))


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    "syntax", [syntax for syntax in DECODED_SYNTAXES if syntax.is_compressed], ids=lambda s: s.keyword
)
def test_a_stream_that_lost_or_gained_data_is_named(image, tmp_path, syntax, damage):
    encoded = images.encoded(images.eight_bit(image) if syntax == uid.JPEGBaseline8Bit else image, syntax)
    stream, rng = get_frame(encoded.PixelData, 0), np.random.default_rng(0)
    assert read(encoded, tmp_path).pixels.any()
    for count in (200, 700, 4096):
        at = int(rng.uniform(0.1, 0.6) * len(stream))
        with pytest.raises(NotAnalysable, match="damaged"):
            read(images.changed(encoded, PixelData=encapsulate([DAMAGE[damage](stream, at, count)])), tmp_path)


@pytest.mark.parametrize("seed", range(28))
def test_any_whole_lossless_jpeg_decodes(seed):
    rng = np.random.default_rng(seed)
    bits, shape = (8, 12, 14, 16)[seed % 4], tuple(rng.integers(2, 90, 2))
    values = rng.choice([0, 1, 2 ** (bits - 1), 2**bits - 1, *rng.integers(2**bits, size=9)], shape)
    values = values.astype(np.uint8 if bits == 8 else np.uint16)
    stream = imagecodecs.jpeg8_encode(values, lossless=True, predictor=seed % 7 + 1, bitspersample=bits)
    assert np.array_equal(jpeg.decode(stream, shape), values)


@pytest.mark.parametrize("seed", range(20))
def test_any_whole_lossy_jpeg_decodes(image, seed):
    rng = np.random.default_rng(seed)
    values = (images.pixels(image) >> 4).astype(np.uint8)[: rng.integers(100, 599), : rng.integers(100, 451)]
    options = [cv2.IMWRITE_JPEG_OPTIMIZE, seed % 2, cv2.IMWRITE_JPEG_RST_INTERVAL, (0, 0, 1, 7, 57)[seed % 5]]
    stream = cv2.imencode(".jpg", values, options)[1].tobytes()
    assert np.array_equal(jpeg.decode(stream, values.shape), imagecodecs.jpeg8_decode(stream))


@pytest.mark.parametrize("options", ["+e1", "+el +sv 4", "+el +sv 7 +pt 2", "+e1 +fs 8", "+ee", "+eb"])
def test_what_dcmtk_compresses_is_read(image, tmp_path, options):
    [plain] = images.save([image], tmp_path)
    run("dcmcjpeg", *options.split(), plain, tmp_path / "compressed.dcm")
    first, second = (read_mammogram(path).pixels.ravel() for path in (plain, tmp_path / "compressed.dcm"))
    assert np.corrcoef(first, second)[0, 1] > 0.999


def test_each_restart_interval_of_a_lossless_jpeg_is_checked(image):
    strip = images.pixels(image)[300:304]
    stream = imagecodecs.jpeg8_encode(strip, lossless=True, bitspersample=12)
    scan = stream.index(b"\xff\xda")
    head = stream[:scan].replace(b"\x0c\x00\x04", b"\x0c\x00\x0c") + b"\xff\xdd\x00\x04" + strip.size.to_bytes(2)
    head, coded = head + stream[scan : scan + 10], stream[scan + 10 : -2]

    def decode(middle):
        return jpeg.decode(head + coded + b"\xff\xd0" + middle + coded + b"\xff\xd9", (12, strip.shape[1]))

    assert np.array_equal(decode(coded + b"\xff\xd1"), np.tile(strip, (3, 1)))
    for middle in (coded[40:] + b"\xff\xd1", b""):
        with pytest.raises(ValueError, match="lost"):
            decode(middle)


def test_fill_bytes_around_the_end_of_a_jpeg_are_no_damage(image):
    values = images.pixels(image)
    stream = imagecodecs.jpeg8_encode(values, lossless=True, bitspersample=12)
    assert np.array_equal(jpeg.decode(stream[:-2] + b"\0\xff\xff\xd9\0\0", values.shape), values)


def test_a_missing_jpeg_2000_tile_and_a_warning_are_both_errors(image):
    values, file = (images.pixels(image) >> 4).astype(np.uint8), io.BytesIO()
    Image.fromarray(values).save(file, "JPEG2000", tile_size=(128, 128))
    stream = file.getvalue()
    tiles = [found.start() for found in re.finditer(b"\xff\x90\x00\x0a", stream)]
    assert np.array_equal(jpeg_2000.decode(stream, values.shape), values)
    with pytest.raises(ValueError, match="lacks a part"):
        jpeg_2000.decode(stream[: tiles[5]] + stream[tiles[6] :], values.shape)
    with pytest.raises(ValueError, match="Unknown marker"):
        jpeg_2000.decode(stream[: tiles[0]] + b"\xff\x70\0\4\0\0" + stream[tiles[0] :], values.shape)


@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEGExtended12Bit, uid.JPEGLSLossless, uid.JPEG2000])
def test_a_scrambled_stream_header_gives_pixels_or_a_reason(image, tmp_path, syntax):
    encoded = images.encoded(images.with_pixels(image, images.pixels(image)[::8, ::8]), syntax)
    stream, rng, outcomes = get_frame(encoded.PixelData, 0), np.random.default_rng(0), set()
    for _ in range(150):
        scrambled = bytearray(stream)
        scrambled[rng.integers(130)] = rng.choice([0, rng.integers(256)])
        try:
            outcomes.add(
                read(images.changed(encoded, PixelData=encapsulate([bytes(scrambled)])), tmp_path).pixels.shape
            )
        except NotAnalysable:
            outcomes.add(None)
    assert outcomes == {(encoded.Rows, encoded.Columns), None}


def test_more_pixels_than_rows_and_columns_hold_are_named(image, tmp_path):
    with pytest.raises(NotAnalysable, match="damaged"):
        read(images.changed(image, Columns=image.Columns - 1), tmp_path)


def test_importing_the_decoders_leaves_pydicom_as_it_was():
    code = "import pydicom.pixels as p, dicomnode.reading.decoders; print(p.get_decoder('{}').available_plugins)"
    plugins = subprocess.check_output([sys.executable, "-c", code.format(uid.RLELossless)], text=True)
    assert "pydicom" in plugins and "imagecodecs" not in plugins
