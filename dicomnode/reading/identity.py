"""The texts by which a PACS files an object, as the bytes that were sent.

Decoding and encoding again alters those that break their character set's rules, and some that do not.
"""

from pydicom import DataElement, Dataset, config
from pydicom.charset import convert_encodings
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.valuerep import PersonName

from dicomnode.reading.attributes import values
from dicomnode.reading.limits import LARGEST_ATTRIBUTE_BYTES

NAMES = ("PatientName", "ReferringPhysicianName")
_TEXTS = ("PatientID", "IssuerOfPatientID", "AccessionNumber", "StudyID", "StudyDescription")


def identity_as_sent(header: Dataset) -> Dataset:
    """Of a data set fresh from its file: pydicom forgets an attribute's bytes when it is first used."""
    encodings = convert_encodings(values(header, "SpecificCharacterSet"))
    identity = Dataset()
    for keyword in (*NAMES, *_TEXTS):
        raw = header.get_item(keyword)
        if isinstance(raw, RawDataElement) and raw.value and raw.length <= LARGEST_ATTRIBUTE_BYTES:
            sent = raw.value.rstrip(b"\0").removesuffix(b" ")  # writing pads it again, and only UIDs may have NULs
            value = PersonName(sent, encodings, validation_mode=config.IGNORE) if keyword in NAMES else sent
            identity.add(DataElement(raw.tag, dictionary_VR(raw.tag), value, validation_mode=config.IGNORE))
    return identity
