"""Which breast an image shows, and from where."""

import re

from pydicom import Dataset

from dicomnode.findings import Concept
from dicomnode.reading.attributes import items, term, text

# Abbreviation: the SNOMED CT code, and the code in the retired SRT and SNM3 schemes (PS3.16 CID 4014 and 4015).
_VIEWS = {
    "CC": (Concept("399162004", "SCT", "cranio-caudal"), "R-10242"),
    "MLO": (Concept("399368009", "SCT", "medio-lateral oblique"), "R-10226"),
    "ML": (Concept("399260004", "SCT", "medio-lateral"), "R-10224"),
    "LM": (Concept("399352003", "SCT", "latero-medial"), "R-10228"),
    "LMO": (Concept("399099002", "SCT", "latero-medial oblique"), "R-10230"),
    "FB": (Concept("399196006", "SCT", "caudo-cranial"), "R-10244"),
    "SIO": (Concept("399188001", "SCT", "superolateral to inferomedial oblique"), "R-102D0"),
    "ISO": (Concept("441555000", "SCT", "inferomedial to superolateral oblique"), "R-40AAA"),
    "XCCL": (Concept("399192008", "SCT", "cranio-caudal exaggerated laterally"), "R-1024A"),
    "XCCM": (Concept("399101009", "SCT", "cranio-caudal exaggerated medially"), "R-1024B"),
    "SPECIMEN": (Concept("127457009", "SCT", "tissue specimen from breast"), "G-8310"),
}
_MODIFIERS = {
    "magnification": {"399163009", "R-102D6"},
    "spot compression": {"399055006", "R-102D7"},
    "implant displaced": {"399209000", "R-102D5"},
}
_VIEW_IN_WORDS = re.compile(r"(?<![A-Z])[LR]?(XCCL|XCCM|CC|MLO|LMO|ML|LM)(?![A-Z])")
_SIDE_IN_WORDS = re.compile(r"(?<![A-Z])([LR])(EFT|IGHT|XCCL|XCCM|CC|MLO|LMO|ML|LM)?(?![A-Z])")
VIEW_CODES = {name: code for name, (code, _) in _VIEWS.items()}


def laterality(header: Dataset) -> str:
    """L, R, or empty when unknown."""
    side_in_words = _SIDE_IN_WORDS.search(_vendor_words(header))
    return standard_laterality(header) or (side_in_words[1] if side_in_words else "")


def view(header: Dataset) -> str:
    """An abbreviation such as MLO, or empty when unknown."""
    view_in_words = _VIEW_IN_WORDS.search(_vendor_words(header))
    return standard_view(header) or (view_in_words[1] if view_in_words else "")


def has_position(header: Dataset) -> bool:
    return bool(laterality(header) and view(header))


def standard_laterality(header: Dataset) -> str:
    anatomy = [
        frame
        for group in items(header, "SharedFunctionalGroupsSequence")
        for frame in items(group, "FrameAnatomySequence")
    ]
    stated = [term(header, "ImageLaterality"), term(header, "Laterality")]
    stated += [term(each, "FrameLaterality") for each in (header, *anatomy)]
    first = next(filter(None, stated), "")
    return first[0] if first in ("L", "R", "LEFT", "RIGHT") else ""


def standard_view(header: Dataset) -> str:
    for item in items(header, "ViewCodeSequence"):
        for name, (code, retired_value) in _VIEWS.items():
            if term(item, "CodeValue") in (code.value, retired_value):
                return name
    position = term(header, "ViewPosition").replace(" ", "").removesuffix("ID")
    without_side = position[1:] if position[:1] in ("L", "R") else ""
    return next((name for name in (position, without_side) if name in _VIEWS), "")


def modifiers(header: Dataset) -> set[str]:
    stated = {
        term(modifier, "CodeValue")
        for holder in (header, *items(header, "ViewCodeSequence"))
        for modifier in items(holder, "ViewModifierCodeSequence")
    }
    found = {name for name, code_values in _MODIFIERS.items() if stated & code_values}
    if text(header, "ViewPosition").endswith("ID"):
        found.add("implant displaced")
    return found


def _vendor_words(header: Dataset) -> str:
    """Fuji names the view in its processing description, and CBIS-DDSM in place of the orientation."""
    candidates = (term(header, keyword) for keyword in ("AcquisitionDeviceProcessingDescription", "PatientOrientation"))
    return next(filter(_VIEW_IN_WORDS.search, candidates), "")
