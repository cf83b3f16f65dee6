"""Small pieces of DICOM that need no highdicom, so that the node's own process need not load its tables."""

from typing import Any

from pydicom import Dataset, uid

from dicomnode.reading.dicom_view import DicomMark


def dataset(**attributes: Any) -> Dataset:
    """A `Concept`, or pydicom's `Code`, becomes a code sequence."""
    item = Dataset()
    for keyword, value in attributes.items():
        if isinstance(value, tuple) and hasattr(value, "meaning"):
            value = [dataset(CodeValue=value[0], CodingSchemeDesignator=value[1], CodeMeaning=value[2])]
        setattr(item, keyword, value)
    return item


def reference(sop_class: str, sop_uid: str) -> Dataset:
    return dataset(ReferencedSOPClassUID=sop_class, ReferencedSOPInstanceUID=sop_uid)


def tracking_uid(marks: list[DicomMark]) -> uid.UID:
    """The same in a later report on the same images."""
    return uid.generate_uid(entropy_srcs=[mark.identity for mark in marks])
