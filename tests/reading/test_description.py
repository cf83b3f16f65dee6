import struct
import zlib

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from dicomnode.errors import NotAnalysable
from dicomnode.reading import limits
from dicomnode.reading.description import describe
from dicomnode.reading.mammogram import read_mammogram
from dicomnode.reading.spacing import pixel_spacing
from dicomnode.results.elements import dataset
from tests.harness import images
from tests.harness.images import SHARED, changed, code, needs_shared


@pytest.fixture
def described(tmp_path):
    return lambda **attributes: describe(*images.save([changed(images.study()[images.L_MLO], **attributes)], tmp_path))


def modified(value, scheme="SCT"):
    return code("399368009", ViewModifierCodeSequence=code(value, scheme))


@pytest.mark.parametrize(
    ("attributes", "view"),
    [
        ({"ViewPosition": None}, "MLO"),
        ({"ViewPosition": "MLO", "ViewCodeSequence": code("R-10242", "SRT")}, "CC"),
        ({"ViewPosition": None, "ViewCodeSequence": code("R-10226", "SNM3")}, "MLO"),
        ({"ViewPosition": "LMLO", "ViewCodeSequence": None}, "MLO"),
        ({"ViewPosition": "LM", "ViewCodeSequence": []}, "LM"),
        ({"ViewPosition": None, "ViewCodeSequence": code("1", "99LOCAL")}, ""),
    ],
)
def test_the_view_comes_from_its_code_and_then_its_position(described, attributes, view):
    found = described(**attributes)
    assert (found.view, found.reason) == (view, None)


@pytest.mark.parametrize(
    ("attributes", "side"),
    [
        ({"Laterality": "R"}, "L"),
        ({"ImageLaterality": "", "Laterality": "R", "FrameLaterality": "L"}, "R"),
        ({"ImageLaterality": None, "FrameLaterality": "R"}, "R"),
        ({"ImageLaterality": "B"}, ""),
    ],
)
def test_laterality_is_read_in_order(described, attributes, side):
    assert described(**attributes).laterality == side


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({"ViewCodeSequence": modified("399055006")}, "spot compression view"),
        ({"ViewCodeSequence": modified("R-102D6", "SNM3")}, "magnified view"),
        ({"EstimatedRadiographicMagnificationFactor": 1.8}, "magnified view"),
        ({"ViewCodeSequence": code("G-8310", "SRT")}, "specimen image"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "STEREO_MINUS"]}, "biopsy view"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "TOMO_PROJ"]}, "tomosynthesis"),
        ({"BreastImplantPresent": "YES"}, "implant in the view"),
        ({"BreastImplantPresent": "YES", "ViewCodeSequence": modified("R-102D5", "SRT")}, None),
        ({"ImageType": ["DERIVED", "PRIMARY", "TOMOSYNTHESIS", "GENERATED_2D"]}, None),
        ({"ImagerPixelSpacing": None}, "the header has no usable PixelSpacing or ImagerPixelSpacing"),
    ],
)
def test_special_views_are_skipped_with_their_reason(described, attributes, reason):
    assert described(**attributes).reason == reason


@pytest.mark.parametrize(
    ("attributes", "spacing"),
    [
        ({"ImagerPixelSpacing": [0.1, 0.2]}, (0.1, 0.2)),
        ({"ImagerPixelSpacing": [0.11, 0.11], "EstimatedRadiographicMagnificationFactor": 1.1}, (0.1, 0.1)),
        (
            {
                "ImagerPixelSpacing": [0.11] * 2,
                "PixelSpacing": [0.11] * 2,
                "EstimatedRadiographicMagnificationFactor": 1.1,
            },
            (0.1, 0.1),
        ),
        ({"ImagerPixelSpacing": [0.07, 0.07], "PixelSpacing": [0.065, 0.065]}, (0.065, 0.065)),
        ({"ImagerPixelSpacing": [0.1, 0.1], "PixelSpacing": [0, 0]}, (0.1, 0.1)),
        ({"ImagerPixelSpacing": [0.07, 0.07], "PixelSpacing": [0.28, 0.28]}, "contradicts"),
        ({"PixelSpacing": [1, 1]}, "outside"),
        ({"PixelSpacing": [0.4, 0.4], "Rows": 4000}, "larger than any detector"),
    ],
)
def test_spacing_is_never_guessed(attributes, spacing):
    if isinstance(spacing, str):
        with pytest.raises(NotAnalysable, match=spacing):
            pixel_spacing(dataset(**attributes))
    else:
        assert pixel_spacing(dataset(**attributes)) == pytest.approx(spacing)


@pytest.mark.parametrize("bad_uid", ["../../x", "/etc/passwd", "..", "1." * 40, ""])
def test_a_uid_that_is_none_is_refused(described, bad_uid):
    with pytest.raises(NotAnalysable, match="StudyInstanceUID"):
        described(StudyInstanceUID=bad_uid)


def test_a_file_without_a_preamble_reads_the_same(tmp_path):
    image = images.study()[0]
    [whole] = images.save([image], tmp_path)
    image.preamble, image.file_meta = None, pydicom.FileMetaDataset()
    pydicom.dcmwrite(bare := tmp_path / "bare", image, implicit_vr=True, little_endian=True)
    assert describe(bare) == describe(whole)
    assert read_mammogram(bare).pixel_digest == read_mammogram(whole).pixel_digest


@pytest.mark.parametrize(
    "syntax", [uid.ExplicitVRLittleEndian, uid.JPEGLosslessSV1, uid.DeflatedExplicitVRLittleEndian]
)
def test_a_file_cut_anywhere_is_never_taken_for_whole(tmp_path, syntax):
    [path] = images.save([images.encoded(images.study()[0], syntax)], tmp_path)
    data = path.read_bytes()
    for length in np.geomspace(1, len(data) - 400, 60).astype(int):
        path.write_bytes(data[:length])
        try:
            assert describe(path).reason
        except NotAnalysable:
            continue


@pytest.mark.parametrize(
    "syntax", [uid.JPEGLosslessSV1, uid.JPEGExtended12Bit, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.HTJ2KLossless]
)
def test_half_a_compressed_stream_does_not_decode(tmp_path, syntax):
    image = images.encoded(images.study()[0], syntax)
    image.PixelData = encapsulate([image.PixelData[20 : len(image.PixelData) // 4 * 2]])
    with pytest.raises(NotAnalysable, match="damaged"):
        read_mammogram(*images.save([image], tmp_path))


@pytest.mark.parametrize("seed", range(5))
def test_a_scrambled_header_gives_a_description_or_a_reason(tmp_path, seed):
    [path] = images.save([images.study()[0]], tmp_path)
    data, rng, outcomes = path.read_bytes(), np.random.default_rng(seed), set()
    for _ in range(60):
        scrambled = np.frombuffer(data, np.uint8).copy()
        scrambled[rng.integers(132, 1500, 3)] = rng.integers(256, size=3)
        path.write_bytes(scrambled)
        try:
            outcomes.add(bool(describe(path).reason))
        except NotAnalysable:
            outcomes.add(True)
    assert outcomes == {True, False}


def test_a_jpeg_2000_stream_that_claims_a_vast_size_is_not_decoded(tmp_path):
    image = images.encoded(images.study()[0], uid.JPEG2000Lossless)
    size = struct.pack(">II", image.Columns, image.Rows)
    image.PixelData = image.PixelData.replace(size, struct.pack(">II", 60_000, 60_000))
    with pytest.raises(NotAnalysable):
        read_mammogram(*images.save([image], tmp_path))


def test_a_header_of_a_million_items_is_refused(tmp_path):
    [path] = images.save([images.study()[0]], tmp_path)
    head, marker, tail = path.read_bytes().partition(b"\x10\x00\x10\x00PN")
    sequence = (
        b"\x09\x00\x10\x10SQ\0\0\xff\xff\xff\xff" + b"\xfe\xff\x00\xe0\0\0\0\0" * 10**6 + b"\xfe\xff\xdd\xe0\0\0\0\0"
    )
    path.write_bytes(head + sequence + marker + tail)
    with pytest.raises(NotAnalysable, match="header"):
        describe(path)


def test_inflating_stops_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LARGEST_MAMMOGRAM_BYTES", 2**20)
    image = images.with_pixels(images.study()[0], np.zeros((1400, 1400), np.uint16))
    [path] = images.save([images.encoded(image, uid.DeflatedExplicitVRLittleEndian)], tmp_path)
    assert len(zlib.compress(image.PixelData)) < 10_000
    assert "larger than the limit" in describe(path).reason


@needs_shared
@pytest.mark.parametrize(
    ("name", "is_view", "reason"),
    [
        ("ge-essential-rmlo", True, None),
        ("siemens-stereo-biopsy", True, "biopsy view"),
        ("hologic-tomosynthesis-header", True, "tomosynthesis"),
        ("hologic-capture-no-pixels", False, "not a digital mammogram: Secondary Capture Image Storage"),
    ],
)
def test_vendor_files_give_their_stated_result(name, is_view, reason):
    found = describe(SHARED / "dicom" / f"{name}.dcm")
    assert (found.is_view, found.reason) == (is_view, reason)


@needs_shared
def test_the_vendor_twins_share_an_exposure():
    shown, raw = (
        describe(SHARED / "dicom" / f"ge-twin-for-{kind}-header.dcm") for kind in ("presentation", "processing")
    )
    assert raw.sop_uid in shown.exposures
    assert (raw.kind, shown.kind, shown.laterality, shown.view) == ("processing", "presentation", "L", "CC")


@needs_shared
@pytest.mark.parametrize(("name", "length"), [("calibrated", 50), ("magnified", 66.7)])
def test_200_pixels_measure_what_the_spacing_tests_state(name, length):
    assert 200 * pixel_spacing(pydicom.dcmread(SHARED / "dicom" / f"spacing-{name}.dcm"))[0] == pytest.approx(
        length, abs=0.1
    )
