"""Mammograms in other classes and in vendors' words, and the objects that only look like them."""

import numpy as np
import pydicom
import pytest
from pydicom import uid

from dicomnode.reading.description import describe
from dicomnode.reading.mammogram import read_mammogram
from dicomnode.results.elements import dataset
from tests.harness import classes, images
from tests.harness.classes import capture, radiograph, synthetic_in_tomosynthesis, tomosynthesis
from tests.harness.images import L_MLO, SHARED, changed, code, needs_shared

DX = uid.DigitalXRayImageStorageForPresentation
NO_SPACING = "the header has no usable PixelSpacing or ImagerPixelSpacing"
NO_VIEW = {"ViewPosition": None, "ViewCodeSequence": None}


@pytest.fixture
def image():
    return images.study()[L_MLO]


@pytest.fixture
def saved(tmp_path):
    return lambda image: images.save([image], tmp_path)[0]


@pytest.mark.parametrize(
    ("stored_as", "attributes", "kind"),
    [
        (radiograph, {}, "presentation"),
        (radiograph, {"sop_class": DX, "Modality": "MG", "BodyPartExamined": None}, "presentation"),
        (radiograph, {"BodyPartExamined": None}, "presentation"),
        (radiograph, {"BodyPartExamined": "CHEST", "AnatomicRegionSequence": code("T-04000", "SRT")}, "presentation"),
        (capture, {}, "capture"),
        (capture, {"SeriesDescription": "Screening with CAD", "BurnedInAnnotation": "YES"}, "capture"),
        (capture, {"SOPClassUID": uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage}, "capture"),
        (capture, {"SeriesDescription": "L MLO C-View"}, "synthetic"),
        (synthetic_in_tomosynthesis, {}, "synthetic"),
        (tomosynthesis, {"SeriesDescription": "LMLO V-Preview"}, "synthetic"),
    ],
)
def test_a_mammogram_reads_the_same_in_every_class(saved, image, stored_as, attributes, kind):
    path = saved(stored_as(image, **attributes))
    found, read, original = describe(path), read_mammogram(path), read_mammogram(saved(image))
    assert (found.is_view, found.reason, found.kind, found.laterality, found.view) == (True, None, kind, "L", "MLO")
    assert (read.geometry, read.is_mlo) == (original.geometry, True)
    assert np.array_equal(read.pixels, original.pixels)


def test_an_unprocessed_radiograph_is_read_as_an_unprocessed_mammogram(saved, image):
    path = saved(classes.raw_radiograph(image))
    assert describe(path).kind == "processing"
    assert np.array_equal(read_mammogram(path).pixels, read_mammogram(saved(images.raw_twin(image))).pixels)


@pytest.mark.parametrize(
    ("turn", "orientation"), [(np.transpose, ["FR", "A"]), (np.flip, ["P", "HL"]), (np.flipud, ["A", "HL"])]
)
def test_functional_groups_give_the_orientation_and_the_window(saved, image, turn, orientation):
    image = changed(image, WindowCenter=2100, WindowWidth=3900)
    turned = images.with_pixels(image, turn(images.pixels(image)), PatientOrientation=orientation)
    read = read_mammogram(saved(synthetic_in_tomosynthesis(turned)))
    assert np.array_equal(read.pixels, read_mammogram(saved(image)).pixels)


def test_a_digitised_film_has_its_scanners_spacing(saved, image):
    film = capture(image, ConversionType="DF", ImagerPixelSpacing=None, NominalScannedPixelSpacing=[0.3, 0.4])
    assert read_mammogram(saved(film)).spacing == (0.3, 0.4)


@pytest.mark.parametrize(
    ("stored_as", "attributes"),
    [
        (radiograph, {"BodyPartExamined": "CHEST"}),
        (radiograph, {"BodyPartExamined": None, "ViewPosition": "PA"}),
        (capture, {"Modality": "US", "BodyPartExamined": "BREAST"}),
        (capture, {"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]}),
        (capture, {"SeriesDescription": "Screenshot"}),
        (capture, {"SeriesDescription": "ROI mask images"}),
        (capture, {"SeriesDescription": "cropped images"}),
        (capture, {"SeriesDescription": "CAD overview", "ImageLaterality": "B"}),
        (capture, {"BurnedInAnnotation": "YES", "ViewPosition": None}),
        (capture, {"ImagerPixelSpacing": [1, 1], "ViewPosition": None}),
        (capture, {"PhotometricInterpretation": "RGB", "SamplesPerPixel": 3}),
        (capture, {"ConversionType": "SD"}),
        (capture, {"Manufacturer": "dicomnode"}),
        (changed, {"SOPClassUID": uid.CTImageStorage}),
    ],
)
@pytest.mark.parametrize("stated_spacing", [None, (0.4, 0.4)])
def test_screenshots_and_other_subjects_are_left_out(saved, image, stored_as, attributes, stated_spacing):
    found = describe(saved(stored_as(image, **attributes)), stated_spacing)
    assert (found.is_view, bool(found.reason)) == (False, True)


@pytest.mark.parametrize(
    ("stored_as", "attributes", "reason"),
    [
        (radiograph, {"ImagerPixelSpacing": None}, NO_SPACING),
        (classes.like_cbis_ddsm, {}, NO_SPACING),
        (capture, {"BreastImplantPresent": "YES"}, "implant in the view"),
        (capture, {"PixelData": b"\0\0"}, "the pixel data is shorter than Rows and Columns need"),
        (tomosynthesis, {}, "tomosynthesis"),
        (tomosynthesis, {"SOPClassUID": uid.BreastProjectionXRayImageStorageForProcessing}, "tomosynthesis"),
        (synthetic_in_tomosynthesis, {"NumberOfFrames": 12}, "tomosynthesis"),
        (synthetic_in_tomosynthesis, {"PerFrameFunctionalGroupsSequence": None}, NO_SPACING),
        (changed, {"PaddleDescription": "10CM SPT"}, "spot compression view"),
        (changed, {"ImageType": ["DERIVED", "PRIMARY", "POST_CONTRAST"]}, "contrast-enhanced image"),
    ],
)
def test_a_view_that_cannot_be_analysed_is_named(saved, image, stored_as, attributes, reason):
    found = describe(saved(stored_as(image, **attributes)))
    assert (found.is_view, found.reason, found.laterality, found.view) == (True, reason, "L", "MLO")


@pytest.mark.parametrize(
    ("words", "position"),
    [
        ("R MAMMOGRAPHY,CC", ("R", "CC")),
        ("LMLO", ("L", "MLO")),
        ("Mammo right XCCL", ("R", "XCCL")),
        ("LM", ("", "LM")),
        ("PREMIUM_VIEW L ACCURATE", ("", "")),
    ],
)
def test_fujis_words_give_the_view_where_nothing_else_does(saved, image, words, position):
    worded = changed(image, AcquisitionDeviceProcessingDescription=words)
    found, unsaid = describe(saved(worded)), describe(saved(changed(worded, ImageLaterality=None, **NO_VIEW)))
    assert [(found.laterality, found.view), (unsaid.laterality, unsaid.view)] == [("L", "MLO"), position]


@pytest.mark.parametrize(("name", "kind"), [("L MLO S-View", "synthetic"), ("Cross-view", "presentation")])
def test_synthetic_2d_is_known_by_its_trade_name(saved, image, name, kind):
    assert describe(saved(changed(image, SeriesDescription=name))).kind == kind


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"AcquisitionDeviceProcessingDescription": "R MAMMOGRAPHY,CC"},
        {"PatientOrientation": "MLO"},
        {"PaddleDescription": "SPT"},
        {"ImageType": ["DERIVED", "PRIMARY", "POST_CONTRAST"]},
        {"SeriesDescription": "S-View", "NominalScannedPixelSpacing": [0.1, 0.1]},
    ],
)
def test_the_digest_of_an_image_that_release_0_2_analysed_stays(saved, image, attributes):
    fixed = {"StudyInstanceUID": "1.2", "SeriesInstanceUID": "1.3", "ImagerPixelSpacing": [0.4, 0.4]}
    fixed |= {"SpecificCharacterSet": "ISO_IR 192", "PatientName": b"M\xfcller^Anna^^", "PatientID": b"\xe5 1"}
    bare = changed(image, ImageLaterality=None, PatientOrientation=None, **NO_VIEW, **fixed)
    assert describe(saved(changed(bare, **attributes))).header_digest == "fe324e2c09e90d293732e3f3d80e7f88"


@pytest.mark.parametrize(
    ("attributes", "spacing"),
    [
        ({"ImagerPixelSpacing": None}, (0.3, 0.35)),
        ({"ImagerPixelSpacing": [0, 0], "EstimatedRadiographicMagnificationFactor": 1.1}, (0.3, 0.35)),
        ({"ImagerPixelSpacing": [0.4, 0.4]}, (0.4, 0.4)),
    ],
)
def test_a_stated_spacing_serves_only_a_header_without_one(saved, image, attributes, spacing):
    path = saved(changed(image, **attributes))
    assert describe(path, (0.3, 0.35)).reason is None
    assert read_mammogram(path, stated_spacing=(0.3, 0.35)).spacing == spacing


def test_a_stated_spacing_does_not_mend_a_wrong_one(saved, image):
    assert "outside" in describe(saved(changed(image, ImagerPixelSpacing=[1, 1])), (0.4, 0.4)).reason


@pytest.mark.parametrize("keyword", ["SOPClassUID", "SOPInstanceUID"])
def test_the_file_meta_gives_what_the_data_set_lacks(saved, image, keyword):
    expected, stored = describe(path := saved(image)), pydicom.dcmread(path)
    del stored[keyword]
    stored.save_as(path)
    assert describe(path) == expected


@pytest.mark.parametrize("stored_as", [changed, synthetic_in_tomosynthesis])
@pytest.mark.parametrize("declared", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_data_in_the_other_vr_encoding_reads_the_same(saved, image, stored_as, declared):
    right, wrong = saved(image := stored_as(image)), saved(image)
    classes.save_in_the_other_encoding(image, declared, wrong)
    assert describe(wrong) == describe(right)
    assert np.array_equal(read_mammogram(wrong).pixels, read_mammogram(right).pixels)


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.RLELossless])
def test_private_data_before_the_pixels_hides_nothing(saved, image, syntax):
    def with_volume(stored):
        stored.add_new(0x7E011010, "SQ", [dataset(EncapsulatedDocument=bytes(2**16))])
        stored[0x7E011010].is_undefined_length = True
        return saved(images.encoded(stored, syntax))

    head = with_volume(classes.like_cbis_ddsm(image)).read_bytes()[: 2**15]
    assert describe(head).reason == NO_SPACING
    assert describe(saved(images.encoded(image, syntax))) == describe(with_volume(image))


@pytest.mark.parametrize("length", [0x4142, 0x5344, 0x5644, 0x4E50])
def test_an_implicit_length_that_looks_like_a_vr_is_still_a_length(saved, image, length):
    stored = images.with_pixels(image, np.ones((1, length // 2), np.uint16), ImagerPixelSpacing=[0.05, 0.05])
    assert describe(saved(images.encoded(stored, uid.ImplicitVRLittleEndian))).reason is None


@needs_shared
def test_hologics_header_with_one_generated_frame_is_analysed(saved, image):
    real = pydicom.dcmread(SHARED / "dicom/hologic-tomosynthesis-header.dcm")
    real.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    del real.PixelData
    real.set_pixel_data(images.pixels(image) >> 2, "MONOCHROME2", 10)
    real.ImageType[3] = "GENERATED_2D"
    real.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing = [0.4, 0.4]
    found, geometry = describe(path := saved(real)), read_mammogram(path).geometry
    assert (found.reason, found.kind, found.laterality, found.view) == (None, "synthetic", "L", "CC")
    assert (geometry.stored_spacing, geometry.flipped_across, geometry.flipped_down) == ((0.4, 0.4), True, True)
