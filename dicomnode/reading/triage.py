"""Deciding from its header whether an object is a mammogram that can be analysed."""

import re

from pydicom import Dataset, uid

from dicomnode import MANUFACTURER
from dicomnode.kinds import ImageKind
from dicomnode.reading import subject, views
from dicomnode.reading.attributes import number, term, terms, text
from dicomnode.reading.decoders import DECODED_SYNTAXES
from dicomnode.reading.spacing import magnification, why_no_spacing

FOR_PRESENTATION = uid.DigitalMammographyXRayImageStorageForPresentation
FOR_PROCESSING = uid.DigitalMammographyXRayImageStorageForProcessing
MAMMOGRAM_CLASSES = (FOR_PRESENTATION, FOR_PROCESSING)
RADIOGRAPH_CLASSES = (
    uid.ComputedRadiographyImageStorage,
    uid.DigitalXRayImageStorageForPresentation,
    uid.DigitalXRayImageStorageForProcessing,
)
CAPTURE_CLASSES = (
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
)
TOMOSYNTHESIS = uid.BreastTomosynthesisImageStorage
PROJECTION_CLASSES = (
    uid.BreastProjectionXRayImageStorageForPresentation,
    uid.BreastProjectionXRayImageStorageForProcessing,
)
# Only its header tells what an object of one of these is.
OTHER_VIEW_CLASSES = (*RADIOGRAPH_CLASSES, *CAPTURE_CLASSES, TOMOSYNTHESIS, *PROJECTION_CLASSES)
UNPROCESSED_CLASSES = (FOR_PROCESSING, uid.DigitalXRayImageStorageForProcessing)

_SLICE_TYPES = {"TOMO_PROJ", "TOMOSYNTHESIS", "TOMO", "VOLUME"}
_SYNTHETIC_TYPES = {"GENERATED_2D", "INSIGHT_2D"}
_SYNTHETIC_NAMES = re.compile(r"C-VIEW|(?<![A-Z])S-VIEW|V-PREVIEW|INTELLIGENT 2D")
_BIOPSY_TYPES = ("STEREO", "PREFIRE", "POSTFIRE", "POSTBIOPSY", "POSTMARKER", "TOMO_SCOUT")
_CONTRAST_TYPES = {"SUBTRACTION", "ADDITION", "RECOMBINED", "HIGH_ENERGY"}
_LARGEST_CONTACT_MAGNIFICATION = 1.3  # magnification stands give 1.5 to 2


def why_not_a_view(header: Dataset, is_vouched_for: bool = False) -> str | None:
    """A reason for objects that are no view of a breast. Reports do not list these.

    A user who states an image's spacing vouches for it, so its header need not name the breast.
    """
    sop_class = uid.UID(text(header, "SOPClassUID"))
    if sop_class in MAMMOGRAM_CLASSES:
        return None
    if text(header, "Manufacturer") == MANUFACTURER:
        return "one of this node's own results"
    if sop_class in (TOMOSYNTHESIS, *PROJECTION_CLASSES):
        return None
    is_of_a_breast = subject.shows_a_breast(header) or (is_vouched_for and subject.names_no_other_subject(header))
    if is_of_a_breast and sop_class in RADIOGRAPH_CLASSES:
        return None
    if is_of_a_breast and sop_class in CAPTURE_CLASSES and not subject.is_picture_about_an_exam(header):
        if views.has_position(header) or not why_no_spacing(header):
            return None
        return f"a Secondary Capture of no known view, and {why_no_spacing(header)}"
    return f"not a digital mammogram: {sop_class.name}"


def kind_of(header: Dataset) -> ImageKind:
    """Of a view."""
    sop_class = text(header, "SOPClassUID")
    if sop_class in PROJECTION_CLASSES or number(header, "NumberOfFrames", 1) > 1:
        return "tomosynthesis"
    if is_synthetic(header):
        return "synthetic"
    if sop_class == TOMOSYNTHESIS or _SLICE_TYPES.intersection(terms(header, "ImageType")):
        return "tomosynthesis"
    if sop_class in CAPTURE_CLASSES:
        return "capture"
    return "processing" if sop_class in UNPROCESSED_CLASSES else "presentation"


def needs_pixels(header: Dataset) -> bool:
    """Whether a view must arrive whole. Hologic's captures with no spacing hide whole tomosynthesis volumes."""
    is_unmeasured_capture = text(header, "SOPClassUID") in CAPTURE_CLASSES and why_no_spacing(header)
    return kind_of(header) != "tomosynthesis" and not is_unmeasured_capture


def why_skipped(header: Dataset) -> str | None:
    """A reason for views that the networks were not made for, or whose header does not say enough."""
    image_type, modifiers = terms(header, "ImageType"), views.modifiers(header)
    paddle = term(header, "PaddleDescription")
    if kind_of(header) == "tomosynthesis":
        return "tomosynthesis"
    if any(value.startswith(_BIOPSY_TYPES) for value in image_type):
        return "biopsy view"
    if views.view(header) == "SPECIMEN" or "SPECIMEN" in image_type:
        return "specimen image"
    if _CONTRAST_TYPES.intersection(image_type):
        return "contrast-enhanced image"
    if term(header, "QualityControlImage") == "YES":
        return "quality control image"
    if "magnification" in modifiers or magnification(header) > _LARGEST_CONTACT_MAGNIFICATION:
        return "magnified view"
    if "spot compression" in modifiers or "SPOT" in paddle:
        return "spot compression view"
    if term(header, "BreastImplantPresent") == "YES" and "implant displaced" not in modifiers:
        return "implant in the view"
    if header.file_meta.TransferSyntaxUID not in DECODED_SYNTAXES:
        return "its transfer syntax cannot be decoded"
    if (
        term(header, "PhotometricInterpretation") not in ("MONOCHROME1", "MONOCHROME2")
        or number(header, "SamplesPerPixel", 1) != 1
        or number(header, "BitsAllocated", 0) not in (8, 16)
        or not 1 <= number(header, "BitsStored", 8) <= number(header, "BitsAllocated", 0)
    ):
        return "not an 8-bit or 16-bit grey image"
    return why_no_spacing(header)


def why_skipped_in_vendor_words(header: Dataset) -> str | None:
    """Apart from `why_skipped`, whose reason is part of the digest that purged images are remembered by."""
    if "POST_CONTRAST" in terms(header, "ImageType"):
        return "contrast-enhanced image"
    return "spot compression view" if "SPT" in term(header, "PaddleDescription") else None


def is_synthetic(header: Dataset) -> bool:
    named_in = ("ImageType", "SeriesDescription", "AcquisitionDeviceProcessingDescription")
    return bool(_SYNTHETIC_TYPES.intersection(terms(header, "ImageType") + terms(header, "FrameType"))) or any(
        _SYNTHETIC_NAMES.search(term(header, keyword)) for keyword in named_in
    )
