"""Deciding from its header whether an object is a mammogram that can be analysed."""

from pydicom import Dataset, uid

from dicomnode import MANUFACTURER
from dicomnode.errors import NotAnalysable
from dicomnode.reading import views
from dicomnode.reading.attributes import number, term, terms, text
from dicomnode.reading.decoders import DECODED_SYNTAXES
from dicomnode.reading.spacing import magnification, pixel_spacing

FOR_PRESENTATION = uid.DigitalMammographyXRayImageStorageForPresentation
FOR_PROCESSING = uid.DigitalMammographyXRayImageStorageForProcessing
MAMMOGRAM_CLASSES = (FOR_PRESENTATION, FOR_PROCESSING)
_TOMOSYNTHESIS_CLASSES = (
    uid.BreastTomosynthesisImageStorage,
    uid.BreastProjectionXRayImageStorageForPresentation,
    uid.BreastProjectionXRayImageStorageForProcessing,
)
_RADIOGRAPH_CLASSES = (
    uid.ComputedRadiographyImageStorage,
    uid.DigitalXRayImageStorageForPresentation,
    uid.DigitalXRayImageStorageForProcessing,
)
_BIOPSY_TYPES = ("STEREO", "PREFIRE", "POSTFIRE", "POSTBIOPSY", "POSTMARKER", "TOMO_SCOUT")
_CONTRAST_TYPES = {"SUBTRACTION", "ADDITION", "RECOMBINED", "HIGH_ENERGY"}
_LARGEST_CONTACT_MAGNIFICATION = 1.3  # magnification stands give 1.5 to 2


def why_not_a_view(header: Dataset) -> str | None:
    """A reason for objects that are no 2D view of a breast. Reports do not list these."""
    sop_class = uid.UID(text(header, "SOPClassUID"))
    image_type = set(terms(header, "ImageType"))
    if text(header, "Manufacturer") == MANUFACTURER and sop_class not in MAMMOGRAM_CLASSES:
        return "one of this node's own results"
    if sop_class in _TOMOSYNTHESIS_CLASSES:
        return "tomosynthesis"
    if sop_class in MAMMOGRAM_CLASSES:
        is_slice = image_type & {"TOMO_PROJ", "TOMOSYNTHESIS", "TOMO", "VOLUME"} and not is_synthetic(header)
        return "tomosynthesis" if is_slice or number(header, "NumberOfFrames", 1) > 1 else None
    if sop_class in _RADIOGRAPH_CLASSES and term(header, "Modality") == "MG":
        return None
    return f"not a digital mammogram: {sop_class.name}"


def why_skipped(header: Dataset) -> str | None:
    """A reason for views that the networks were not made for, or whose header does not say enough."""
    image_type, modifiers = terms(header, "ImageType"), views.modifiers(header)
    paddle = term(header, "PaddleDescription")
    if header.SOPClassUID not in MAMMOGRAM_CLASSES:
        return f"stored as {header.SOPClassUID.name}, not as a digital mammogram"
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
    try:
        pixel_spacing(header)
    except NotAnalysable as error:
        return str(error)
    return None


def is_synthetic(header: Dataset) -> bool:
    description = term(header, "SeriesDescription")
    return bool({"GENERATED_2D", "INSIGHT_2D"}.intersection(terms(header, "ImageType"))) or any(
        name in description for name in ("C-VIEW", "V-PREVIEW", "INTELLIGENT 2D")
    )
