"""Depth, High Bit, windows and orientation: however they are stated, the same tissue is read."""

import imagecodecs
import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from dicomnode.reading.clean_header import unpack
from dicomnode.reading.description import describe
from dicomnode.reading.geometry import Geometry
from dicomnode.reading.mammogram import read_mammogram
from dicomnode.results.elements import dataset
from tests.harness import images
from tests.harness.images import changed, pixels

ENCODERS = {
    uid.JPEGLosslessSV1: lambda values, bits: imagecodecs.jpeg8_encode(values, lossless=True, bitspersample=bits),
    uid.JPEGLSLossless: lambda values, _: imagecodecs.jpegls_encode(values),
    uid.JPEG2000Lossless: lambda values, bits: imagecodecs.jpeg2k_encode(
        values, level=0, codecformat="j2k", bitspersample=bits, reversible=True
    ),
}
SYNTAXES = [uid.ExplicitVRLittleEndian, *ENCODERS]


@pytest.fixture(scope="module")
def image():
    return images.study()[images.L_MLO]


@pytest.fixture
def reads_right(image, tmp_path):
    def check(stored):
        found = read_mammogram(*images.save([stored], tmp_path)).pixels
        return np.corrcoef(found.ravel(), pixels(image).ravel())[0, 1] > 0.9999

    return check


def holding(image, words, syntax=uid.ExplicitVRLittleEndian, bits=16, **attributes):
    image = changed(image, PixelData=words.tobytes(), **attributes)
    if syntax in ENCODERS:
        image.PixelData = encapsulate([bytes(ENCODERS[syntax](words, bits))])
        image["PixelData"].VR, image["PixelData"].is_undefined_length = "OB", True
    image.file_meta.TransferSyntaxUID = syntax
    return image


@pytest.mark.parametrize("bits", [13, 14, 16])
@pytest.mark.parametrize("syntax", SYNTAXES)
def test_values_deeper_than_bits_stored_are_kept_whole(image, reads_right, syntax, bits):
    words = pixels(image) << (bits - 12)
    assert reads_right(holding(image, words, syntax, bits, WindowCenter=2 ** (bits - 1), WindowWidth=2**bits))
    assert reads_right(holding(image, words, syntax, bits, WindowCenter=None, WindowWidth=None))


@pytest.mark.parametrize("syntax", ENCODERS)
def test_a_stream_deeper_than_bits_allocated_is_kept_whole(image, reads_right, syntax):
    assert reads_right(holding(image, pixels(image), syntax, 12, BitsAllocated=8, BitsStored=8, HighBit=7))


@pytest.mark.parametrize("high_bit", [12, 13, 15])
@pytest.mark.parametrize("syntax", SYNTAXES)
def test_high_bit_is_honoured_unless_the_values_lie_lower(image, reads_right, syntax, high_bit):
    assert reads_right(holding(image, pixels(image) << (high_bit - 11), syntax, HighBit=high_bit))
    assert reads_right(holding(image, pixels(image), syntax, 12, HighBit=high_bit))


@pytest.mark.parametrize(("shift", "kept"), [(0, 0xFFFF), (0, 0x0FFF), (4, 0xFFFF), (2, 0x3FFF)])
def test_signed_values_are_read_with_or_without_their_sign_repeated(image, reads_right, shift, kept):
    words = ((pixels(image) - np.uint16(2048)) << shift) & kept
    assert reads_right(holding(image, words, PixelRepresentation=1, HighBit=11 + shift, WindowCenter=0))


def test_an_overlay_in_the_unused_bits_is_left_out(image, reads_right):
    words = pixels(image).copy()
    words[100:300, 50:150:4] |= 0x1000
    assert reads_right(holding(image, words))
    assert reads_right(holding(image, words | 0xF000))


@pytest.mark.parametrize("function", ["LINEAR", "SIGMOID"])
@pytest.mark.parametrize(("centre", "width"), [(3000, 1000), (2200, 600), (500, 1000), (1700, 200), (9000, 400)])
def test_a_window_that_hides_the_breast_is_not_used(image, reads_right, centre, width, function):
    assert reads_right(changed(image, WindowCenter=[centre, 2048], WindowWidth=[width, 4096], VOILUTFunction=function))


def test_a_lookup_table_that_hides_the_breast_is_not_used(image, reads_right):
    table = dataset()
    table.add_new("LUTDescriptor", "US", [1024, 2500, 10])
    table.add_new("LUTData", "OW", np.arange(1024, dtype="<u2").tobytes())
    assert reads_right(changed(image, VOILUTSequence=[table]))


def test_a_window_that_shows_the_breast_is_used(image, tmp_path):
    shown = read_mammogram(*images.save([changed(image, WindowCenter=2000, WindowWidth=3000)], tmp_path)).pixels
    assert shown == pytest.approx(((pixels(image) - 500.0) / 2999).clip(0, 1), abs=1e-3)


@pytest.mark.parametrize("side", ["L", "R", None])
@pytest.mark.parametrize("directions", ["P\\", "\\P", "A\\X", "P\\FLRH", "p\\f", "P", "P\\F\\L", "H\\P", "POST\\F"])
def test_analysis_and_results_share_one_geometry(image, tmp_path, directions, side):
    [path] = images.save([changed(image, PatientOrientation=directions, ImageLaterality=side)], tmp_path)
    assert read_mammogram(path).geometry == Geometry.of(unpack(describe(path).header))
