"""One valid copy of what results need from a header, whatever state the original is in."""

import io
import re
from datetime import datetime

import pydicom
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.valuerep import format_number_as_ds

from dicomnode.reading import views
from dicomnode.reading.attributes import number, numbers, term, terms, text, values
from dicomnode.reading.greyscale import display_rule
from dicomnode.reading.spacing import SPACING_KEYWORDS
from dicomnode.reading.triage import is_synthetic
from dicomnode.spelling import without_accents

# These identify the patient and the study to the PACS, so they are copied even when they break a rule.
_IDENTITY = ("PatientName", "PatientID", "AccessionNumber", "StudyID", "StudyInstanceUID")
_OPTIONAL_TEXT = ("IssuerOfPatientID", "StudyDescription")
_LONGEST_TEXT = 64
# With their longest lengths. They are kept in ASCII, so that a device has one name under any character set.
DEVICE = {"Manufacturer": 64, "ManufacturerModelName": 64, "StationName": 16, "DeviceSerialNumber": 64}
_NUMBERS = (*SPACING_KEYWORDS, "EstimatedRadiographicMagnificationFactor")


def clean_header(header: Dataset) -> Dataset:
    clean = Dataset()
    if any(character_set := values(header, "SpecificCharacterSet")):
        clean.SpecificCharacterSet = character_set
    for keyword in (*_IDENTITY, "ReferringPhysicianName", "SOPClassUID", "SOPInstanceUID"):
        setattr(clean, keyword, text(header, keyword))
    for keyword in _OPTIONAL_TEXT:
        if value := text(header, keyword):
            setattr(clean, keyword, value[:_LONGEST_TEXT])
    clean.SeriesInstanceUID = text(header, "SeriesInstanceUID") or uid.generate_uid(entropy_srcs=[clean.SOPInstanceUID])
    clean.Modality = "MG"
    for keyword, length in DEVICE.items():
        if value := " ".join(re.findall(r"[!-\[\]-~]+", without_accents(text(header, keyword)))):
            setattr(clean, keyword, value[:length])
    clean.PatientSex = term(header, "PatientSex") if term(header, "PatientSex") in ("F", "M", "O") else ""
    clean.PatientBirthDate = _date(text(header, "PatientBirthDate"))
    for moment in ("Study", "Content"):
        setattr(clean, f"{moment}Date", _date(text(header, f"{moment}Date")))
        setattr(clean, f"{moment}Time", _time(text(header, f"{moment}Time")))
    clean.ImageLaterality, clean.ViewPosition = views.laterality(header), views.view(header)
    clean.ImageType = ["DERIVED", "PRIMARY", "", "GENERATED_2D"] if is_synthetic(header) else ["ORIGINAL", "PRIMARY"]
    directions = terms(header, "PatientOrientation")
    is_valid = len(directions) == 2 and all(re.fullmatch("[APLRHF]{1,3}", each) for each in directions)
    clean.PatientOrientation = directions if is_valid else ""
    clean.Rows, clean.Columns = (int(number(header, keyword, 0)) % 2**16 for keyword in ("Rows", "Columns"))
    for keyword in _NUMBERS:
        if found := numbers(header, keyword)[:2]:
            setattr(clean, keyword, [format_number_as_ds(value) for value in found])
    # For the SEG to repeat. OHIF overlooks an orientation that a lone frame has in its functional groups.
    cosines = numbers(header, "ImageOrientationPatient")
    if len(cosines) == 6 and "SharedFunctionalGroupsSequence" not in header:
        clean.ImageOrientationPatient = [format_number_as_ds(value) for value in cosines]
    if text(header, "PixelSpacingCalibrationType"):
        clean.PixelSpacingCalibrationType = "GEOMETRY"
    if term(header, "LossyImageCompression") == "01":
        clean.LossyImageCompression = "01"
    clean.update(display_rule(header))
    return clean


def with_identity(clean: Dataset, identity: Dataset) -> Dataset:
    """A copy to pack, whose texts are the bytes that were sent, unless they were cut for being too long."""
    cut = [keyword for keyword in _OPTIONAL_TEXT if len(clean.get(keyword, "")) == _LONGEST_TEXT]
    sent = [element for element in identity if element.keyword not in cut]
    return Dataset({element.tag: element for element in (*clean, *sent)})


def pack(header: Dataset) -> bytes:
    buffer = io.BytesIO()
    pydicom.dcmwrite(buffer, header, implicit_vr=False, little_endian=True)
    return buffer.getvalue()


def unpack(packed: bytes) -> Dataset:
    header = pydicom.dcmread(io.BytesIO(packed), force=True)
    header.file_meta = FileMetaDataset()
    header.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return header


def _date(value: str) -> str:
    digits = re.sub("[-./]", "", value)
    try:
        return digits if len(digits) == 8 and datetime.strptime(digits, "%Y%m%d").year > 1800 else ""
    except ValueError:
        return ""


def _time(value: str) -> str:
    digits = value.replace(":", "")
    return digits if re.fullmatch(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?", digits) else ""
