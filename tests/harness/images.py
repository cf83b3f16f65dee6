"""Test images, made here."""

import copy
from functools import cache
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from dicomnode.demo.study import synthetic_study
from dicomnode.reading.triage import FOR_PROCESSING
from dicomnode.results.elements import dataset

SHARED = Path(__file__).parents[3] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="there is no ../shared with real images")
SMALL = (599, 451)  # about 0.4 mm, and no multiple of 8 pixels
FINE = (1716, 1287)  # 0.14 mm, which shows calcifications
R_CC, L_CC, R_MLO, L_MLO = range(4)


@cache
def _drawn(shape):
    return synthetic_study(shape)


def study(shape=SMALL, **attributes):
    """Four views with new UIDs. The left breast has the mass."""
    images, study_uid = copy.deepcopy(_drawn(shape)), uid.generate_uid()
    for image in images:
        image.SOPInstanceUID, image.SeriesInstanceUID = uid.generate_uid(), uid.generate_uid()
        image.StudyInstanceUID = study_uid
        image.update(attributes)
    return images


def normal_study(shape=SMALL, **attributes):
    """The right breast's views, and their mirror images as the left."""
    views = study(shape, **attributes)
    for left, right in ((L_CC, R_CC), (L_MLO, R_MLO)):
        views[left] = with_pixels(views[left], pixels(views[right])[:, ::-1])
    return views


def synthetic(image):
    return another(image, ImageType=["DERIVED", "PRIMARY", "", "GENERATED_2D"])


def rejection_note(*rejected, reason="113001"):
    first = rejected[0]
    references = [
        dataset(ReferencedSOPClassUID=each.SOPClassUID, ReferencedSOPInstanceUID=each.SOPInstanceUID)
        for each in rejected
    ]
    series = dataset(SeriesInstanceUID=first.SeriesInstanceUID, ReferencedSOPSequence=references)
    return another(
        first,
        SOPClassUID=uid.KeyObjectSelectionDocumentStorage,
        Modality="KO",
        PixelData=None,
        ConceptNameCodeSequence=code(reason, "DCM"),
        CurrentRequestedProcedureEvidenceSequence=[
            dataset(StudyInstanceUID=first.StudyInstanceUID, ReferencedSeriesSequence=[series])
        ],
    )


def pixels(image):
    return np.frombuffer(image.PixelData, "<u2").reshape(image.Rows, image.Columns)


def with_pixels(image, values, bits=12, **attributes):
    image = copy.deepcopy(image)
    image.set_pixel_data(np.ascontiguousarray(values), "MONOCHROME2", bits, generate_instance_uid=False)
    image.update(attributes)
    return image


def changed(image, **attributes):
    image = copy.deepcopy(image)
    for keyword, value in attributes.items():
        image.pop(keyword, None) if value is None else setattr(image, keyword, value)
    return image


def another(image, **attributes):
    return changed(image, SOPInstanceUID=uid.generate_uid(), **attributes)


def raw_twin(image, link=True):
    """The exposure as the detector saw it: linear, and bright in air."""
    values = np.rint(16000 * np.exp(-3.0 * pixels(image) / 4095)).astype(np.uint16)
    raw = with_pixels(image, values, 14, SOPClassUID=FOR_PROCESSING, SOPInstanceUID=uid.generate_uid())
    raw = changed(
        raw,
        PhotometricInterpretation="MONOCHROME1",
        PresentationIntentType="FOR PROCESSING",
        PixelIntensityRelationship="LIN",
        PixelIntensityRelationshipSign=1,
        WindowCenter=None,
        WindowWidth=None,
    )
    if link:
        image.SourceImageSequence = [dataset(ReferencedSOPInstanceUID=raw.SOPInstanceUID)]
    return raw


def code(value, scheme="SCT", **more):
    return [dataset(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning="test", **more)]


_ENCODERS = {
    uid.JPEGBaseline8Bit: lambda values: imagecodecs.jpeg8_encode(values, level=97),
    uid.JPEGExtended12Bit: lambda values: imagecodecs.jpeg8_encode(values, level=90, bitspersample=12),
    uid.JPEGLossless: lambda values: imagecodecs.jpeg8_encode(
        values, lossless=True, predictor=6, bitspersample=8 * values.itemsize
    ),
    uid.JPEGLosslessSV1: lambda values: imagecodecs.jpeg8_encode(
        values, lossless=True, predictor=1, bitspersample=8 * values.itemsize
    ),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEGLSNearLossless: lambda values: imagecodecs.jpegls_encode(values, level=2),
    uid.JPEG2000Lossless: lambda values: imagecodecs.jpeg2k_encode(values, codecformat="j2k", reversible=True),
    uid.JPEG2000: lambda values: imagecodecs.jpeg2k_encode(values, level=80, codecformat="j2k", reversible=False),
    uid.HTJ2KLossless: lambda values: imagecodecs.htj2k_encode(values, reversible=True),
    uid.HTJ2KLosslessRPCL: lambda values: imagecodecs.htj2k_encode(values, reversible=True),
    uid.HTJ2K: lambda values: imagecodecs.htj2k_encode(values, level=0.0001, reversible=False),
}


def encoded(image, syntax):
    """JPEG baseline needs an 8-bit image."""
    image = copy.deepcopy(image)
    values = image.pixel_array
    if syntax == uid.RLELossless:
        image.compress(syntax, generate_instance_uid=False)
    elif syntax in _ENCODERS:
        image.PixelData = encapsulate([bytes(_ENCODERS[syntax](values))])
        image["PixelData"].VR, image["PixelData"].is_undefined_length = "OB", True
    elif syntax == uid.ExplicitVRBigEndian:
        image.PixelData = values.byteswap().tobytes()
        for table in image.get("VOILUTSequence", ()):
            table.LUTData = np.frombuffer(table.LUTData, "<u2").byteswap().tobytes()
    image.file_meta.TransferSyntaxUID = syntax
    return image


def eight_bit(image):
    return with_pixels(image, (pixels(image) >> 4).astype(np.uint8), 8, WindowCenter=128, WindowWidth=256)


def save(images, folder):
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for image in images:
        paths.append(folder / f"{uid.generate_uid()}.dcm")
        image.save_as(paths[-1], enforce_file_format=True)
    return paths
