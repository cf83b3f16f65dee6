"""A mammogram as the other storage classes hold it."""

from pydicom import uid

from dicomnode.results.elements import dataset
from tests.harness.images import another, changed, code, raw_twin

_UNSAID = dict.fromkeys(("AnatomicRegionSequence", "OrganExposed", "PositionerType", "ViewCodeSequence"))
_COSINES = {"A": (0, -1, 0), "P": (0, 1, 0), "L": (1, 0, 0), "R": (-1, 0, 0), "H": (0, 0, 1), "F": (0, 0, -1)}


def radiograph(image, sop_class=uid.ComputedRadiographyImageStorage, **attributes):
    usual = {"SOPClassUID": sop_class, "Modality": "CR", "BodyPartExamined": "BREAST"}
    return another(image, **_UNSAID | usual | attributes)


def raw_radiograph(image):
    return radiograph(raw_twin(image, link=False), uid.DigitalXRayImageStorageForProcessing, Modality="DX")


def capture(image, **attributes):
    usual = {"SOPClassUID": uid.SecondaryCaptureImageStorage, "ConversionType": "WSD"}
    return another(image, **_UNSAID | usual | attributes)


def like_cbis_ddsm(image, **attributes):
    """No spacing, no window, and the view in place of the orientation."""
    unsaid = dict.fromkeys(("ImagerPixelSpacing", "ViewPosition", "ImageLaterality", "WindowCenter", "WindowWidth"))
    said = {"Laterality": image.ImageLaterality, "PatientOrientation": image.ViewPosition}
    return capture(image, **unsaid | said | attributes)


def like_a_converted_picture(image):
    """Nothing in its header says what it shows."""
    return like_cbis_ddsm(image, Modality="OT", Laterality=None, PatientOrientation=None)


def tomosynthesis(image, **attributes):
    """One frame, whose spacing, orientation, window and side stand only in functional groups."""
    cosines = [
        round(sum(_COSINES[letter][axis] for letter in direction) / len(direction) ** 0.5, 6)
        for direction in image.PatientOrientation
        for axis in range(3)
    ]
    shared = dataset(
        FrameAnatomySequence=[dataset(FrameLaterality=image.ImageLaterality, AnatomicRegionSequence=code("76752008"))],
        FrameVOILUTSequence=[dataset(WindowCenter=image.WindowCenter, WindowWidth=image.WindowWidth)],
        PlaneOrientationSequence=[dataset(ImageOrientationPatient=cosines)],
    )
    moved = ("ImageLaterality", "WindowCenter", "WindowWidth", "PatientOrientation", "ImagerPixelSpacing")
    stored = another(
        image,
        **dict.fromkeys(moved),
        SOPClassUID=uid.BreastTomosynthesisImageStorage,
        ImageType=["DERIVED", "PRIMARY", "TOMOSYNTHESIS", "NONE"],
        NumberOfFrames=1,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=[
            dataset(PixelMeasuresSequence=[dataset(PixelSpacing=image.ImagerPixelSpacing)])
        ],
    )
    return changed(stored, **attributes)


def synthetic_in_tomosynthesis(image, **attributes):
    return tomosynthesis(image, ImageType=["DERIVED", "PRIMARY", "TOMOSYNTHESIS", "GENERATED_2D"], **attributes)


def projection(image):
    return another(image, ImageType=["ORIGINAL", "PRIMARY", "TOMO_PROJ"])


def save_in_the_other_encoding(image, declared, path):
    image = changed(image)
    image.preamble, image.file_meta.TransferSyntaxUID = bytes(128), declared
    image.file_meta.MediaStorageSOPClassUID = image.SOPClassUID
    image.file_meta.MediaStorageSOPInstanceUID = image.SOPInstanceUID
    image.save_as(path, implicit_vr=not declared.is_implicit_VR, little_endian=True, force_encoding=True)
    return path
