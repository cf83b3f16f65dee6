"""What an image shows, when its class serves any part of the body, or any picture at all."""

import re

from pydicom import Dataset

from dicomnode.reading import views
from dicomnode.reading.attributes import items, term

_BREAST_CODES = {"76752008", "T-04000", "80248007", "T-04030", "73056007", "T-04020"}  # either, left and right
_RADIOGRAPHY = ("MG", "CR", "DX", "RG", "OT", "SC", "")  # converters write the last three
_NEVER_EXPOSED = ("SD", "DRW", "DV")  # Conversion Type: scanned document, drawing, digitised video
_SCREEN_OR_EXCERPT = re.compile(r"SCREEN[ _-]?(SAVE|SHOT|CAP|GRAB)|SNAPSHOT|KEY[ _]IMAGE|ROI MASK|CROPPED IMAGES")
_DOCUMENT = re.compile(r"\b(CAD|REPORT|DOSE)\b")  # but also of a real view: "screening with CAD"


def shows_a_breast(header: Dataset) -> bool:
    """In an X-ray image: ultrasound and MR devices store captures of breasts too."""
    if term(header, "Modality") not in _RADIOGRAPHY:
        return False
    return (
        term(header, "Modality") == "MG"
        or "BREAST" in term(header, "BodyPartExamined")
        or term(header, "PositionerType") == "MAMMOGRAPHIC"
        or any(term(region, "CodeValue") in _BREAST_CODES for region in items(header, "AnatomicRegionSequence"))
        or (names_no_other_subject(header) and views.view(header) in ("CC", "MLO"))
    )


def names_no_other_subject(header: Dataset) -> bool:
    return term(header, "Modality") in _RADIOGRAPHY and not term(header, "BodyPartExamined")


def is_picture_about_an_exam(header: Dataset) -> bool:
    """A screenshot, a document, a mask or a test of the device, which may copy a mammogram's whole header."""
    has_lettering = term(header, "BurnedInAnnotation") == "YES" and term(header, "ConversionType") != "DF"
    may_be_document = has_lettering or bool(_DOCUMENT.search(term(header, "SeriesDescription")))
    return (
        not term(header, "PhotometricInterpretation").startswith("MONOCHROME")
        or term(header, "ConversionType") in _NEVER_EXPOSED
        or term(header, "QualityControlImage") == "YES"
        or any(_SCREEN_OR_EXCERPT.search(term(header, keyword)) for keyword in ("ImageType", "SeriesDescription"))
        or (may_be_document and not views.has_position(header))
    )
