"""One image, stored in every way, has its mark on the same tissue in every kind of result."""

import cv2
import numpy as np
import pytest
from pydicom import uid

from dicomnode.reading.decoders import DECODED_SYNTAXES
from dicomnode.results.build import build
from dicomnode.results.elements import dataset
from tests.harness import images, judges
from tests.harness.images import changed, pixels, with_pixels

OPPOSITE = str.maketrans("APLRHF", "PARLFH")


def monochrome1(image):
    return with_pixels(
        image, 4095 - pixels(image), PhotometricInterpretation="MONOCHROME1", PresentationLUTShape="INVERSE"
    )


def lookup_table(image):
    curve = np.rint(4095 * np.linspace(0, 1, 4096) ** 2).astype("<u2")
    table = dataset()
    table.add_new("LUTDescriptor", "US", [4096, 0, 12])
    table.add_new("LUTData", "OW", curve.tobytes())
    return with_pixels(image, np.rint(np.sqrt(pixels(image) * 4095.0)).astype(np.uint16), VOILUTSequence=[table])


def sigmoid(image):
    share = (pixels(image) / 4095).clip(0.002, 0.998)
    values = np.rint(2000 + 250 * np.log(share / (1 - share))).astype(np.uint16)
    return with_pixels(image, values, VOILUTFunction="SIGMOID", WindowCenter=[2000, 900], WindowWidth=[1000, 50])


def bright_padding(image):
    values = np.where(pixels(image) == 0, 4090 + np.arange(image.Columns) % 5, pixels(image).clip(0, 4000))
    image = with_pixels(image, values.astype(np.uint16))
    image.add_new("PixelPaddingValue", "US", 4095)
    image.add_new("PixelPaddingRangeLimit", "US", 4090)
    return image


def labelled(image):
    values = pixels(image).copy()
    values[12:40, 380:440] = 4095
    return with_pixels(image, values)


GREYSCALES = {
    "plain": lambda image: image,
    "MONOCHROME1": monochrome1,
    "MONOCHROME1, wrong shape": lambda image: changed(monochrome1(image), PresentationLUTShape="IDENTITY"),
    "VOI LUT": lookup_table,
    "sigmoid": sigmoid,
    "no window": lambda image: changed(image, WindowCenter=None, WindowWidth=None),
    "empty window": lambda image: changed(image, WindowCenter=0, WindowWidth=0),
    "rescaled": lambda image: with_pixels(image, pixels(image) // 2 + 500, RescaleSlope=2, RescaleIntercept=-1000),
    "signed": lambda image: with_pixels(image, pixels(image).astype(np.int16) - 2048, WindowCenter=0),
    "bright padding": bright_padding,
    "burned-in label": labelled,
    "For Processing": images.raw_twin,
    "8 bits": images.eight_bit,
}


def turned(image, point, transpose, flip_rows, flip_columns, stretch):
    values, (across, down), spacing = image.pixel_array, image.PatientOrientation, np.array(image.ImagerPixelSpacing)
    if stretch:
        values, point, spacing = values.repeat(2, axis=1), point * (2, 1), spacing / (1, 2)
    if flip_rows:
        values, point, down = values[::-1], np.array([point[0], len(values) - point[1]]), down.translate(OPPOSITE)
    if flip_columns:
        values, across = values[:, ::-1], across.translate(OPPOSITE)
        point = np.array([values.shape[1] - point[0], point[1]])
    if transpose:
        values, point, spacing, across, down = values.T, point[::-1], spacing[::-1], down, across
    image = with_pixels(
        image,
        values,
        image.BitsStored,
        PhotometricInterpretation=image.PhotometricInterpretation,
        PatientOrientation=[across, down],
        ImagerPixelSpacing=[f"{mm:.8f}" for mm in spacing],
    )
    return image, point, spacing[::-1]


def centre_of(outline):
    moments = cv2.moments(outline.astype(np.float32))
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"]


def first_marks(exam):
    seg, cad, measurements, state = (
        build(kind, exam, uid.generate_uid()) for kind in ("seg", "cad_sr", "measurement_sr", "gsps")
    )
    assert "Pectoral muscle" in judges.segments(seg)
    return [
        np.argwhere(judges.segments(seg)["Candidate 1"]).mean(0)[::-1] + 0.5,
        judges.points(judges.find(cad, "111010")[0])[0],
        centre_of(judges.points(judges.find(cad, "111041")[0])),
        centre_of(judges.points(judges.find(measurements, "111030")[0])),
        centre_of(judges.points(state.GraphicAnnotationSequence[0].GraphicObjectSequence[0])),
    ]


@pytest.fixture(scope="module")
def reference(exam_of):
    exam = exam_of([images.study()[images.L_MLO]])
    return first_marks(exam)[1], exam.marks()[0].finding


@pytest.mark.parametrize("seed", range(48))
def test_the_mark_lands_on_the_same_tissue(exam_of, reference, seed):
    syntax = DECODED_SYNTAXES[seed % len(DECODED_SYNTAXES)]
    greyscale = list(GREYSCALES)[seed % len(GREYSCALES)]
    if syntax == uid.JPEGBaseline8Bit:
        greyscale = "8 bits"
    elif syntax in (uid.JPEGExtended12Bit, uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K):
        greyscale = ("plain", "MONOCHROME1", "VOI LUT")[seed % 3]  # lossy coding does not keep padding or sign
    elif greyscale == "signed" and syntax.is_compressed:
        greyscale = "rescaled"
    stored = GREYSCALES[greyscale](images.study()[images.L_MLO])
    stored, expected, mm = turned(stored, reference[0], *np.random.default_rng(seed).random(4) < 0.5)
    exam = exam_of([images.encoded(stored, syntax)])
    assert exam.analysed, exam.views[0].reason
    assert np.linalg.norm((first_marks(exam) - expected) * mm, axis=1).max() < 2
    assert exam.marks()[0].finding.certainty == pytest.approx(reference[1].certainty, abs=0.1)
    assert exam.marks()[0].finding.long_axis_mm == pytest.approx(reference[1].long_axis_mm, abs=2)


@pytest.mark.parametrize("greyscale", GREYSCALES)
def test_every_greyscale_gives_the_same_mark(exam_of, reference, greyscale):
    exam = exam_of([GREYSCALES[greyscale](images.study()[images.L_MLO])])
    assert exam.marks()[0].finding.centre == pytest.approx(reference[1].centre, abs=0.5)
