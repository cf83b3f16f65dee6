"""All that is known of an object before its pixels are decoded."""

import os
import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import xxhash
from pydicom import Dataset
from pydicom.encaps import parse_fragments

from dicomnode.errors import NotAnalysable
from dicomnode.exam.patients import Patient
from dicomnode.kinds import ImageKind
from dicomnode.reading import limits, triage, views
from dicomnode.reading.attributes import items, number, numbers, term, text
from dicomnode.reading.clean_header import clean_header, pack
from dicomnode.reading.files import open_dataset, parse
from dicomnode.reading.greyscale import display_rule
from dicomnode.reading.rejection_notes import rejections

# Looser than the standard, which anonymisers break, but never a path.
_USABLE_UID = re.compile(r"[0-9A-Za-z]+([._-][0-9A-Za-z]+)*\.?")
_UNDEFINED_LENGTH = 0xFFFFFFFF
_DECISIVE = (
    *("SOPClassUID", "StudyInstanceUID", "SeriesInstanceUID", "PatientBirthDate", "AccessionNumber"),
    *("ImageLaterality", "ViewPosition", "PatientOrientation", "Rows", "Columns"),
    *("PixelSpacing", "ImagerPixelSpacing", "EstimatedRadiographicMagnificationFactor"),
)
_BRIGHTNESS = ("PixelPaddingValue", "PixelPaddingRangeLimit", "PixelIntensityRelationshipSign")


@dataclass(frozen=True)
class Description:
    sop_class: str
    sop_uid: str
    study_uid: str
    patient: Patient
    accession: str
    study_date: str
    is_view: bool  # a 2D view of a breast, which reports list whether or not it is analysed
    reason: str | None  # why it is not analysed
    is_damaged: bool
    laterality: str
    view: str
    kind: ImageKind
    exposures: list[str]  # twins share one of these
    header: bytes  # cleaned and packed
    header_digest: str  # of whose image it is, and of what. Purged images are remembered by it, so its form is fixed
    details_digest: str  # of the other attributes whose correction changes the results
    encoded_digest: str  # of the pixel data as it came
    rejections: dict[str, str]  # if it is a rejection note


def describe(source: Path | bytes) -> Description:
    """Of a file, or of its first bytes. Raises NotAnalysable if it cannot even be filed under a study."""
    try:
        with open_dataset(source) as file:
            return _describe(parse(file, stop_before_pixels=True), file)
    except (NotAnalysable, MemoryError):
        raise
    except Exception as error:  # pydicom raises many kinds of error on malformed data, OSError among them
        if isinstance(error, OSError) and error.errno:
            raise
        raise NotAnalysable("the data is not DICOM, or its header is damaged") from error


def _describe(header: Dataset, file: BinaryIO) -> Description:
    for keyword in ("SOPClassUID", "SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID"):
        value = text(header, keyword) or ("1" if keyword == "SeriesInstanceUID" else "")
        if len(value) > 64 or not _USABLE_UID.fullmatch(value):
            raise NotAnalysable(f"{keyword} is missing or is no UID")
    clean = clean_header(header)
    other_object = triage.why_not_a_view(header)
    damage, encoded_digest = None, ""
    if not other_object and clean.SOPClassUID in triage.MAMMOGRAM_CLASSES:
        try:
            encoded_digest = _check_and_digest_pixels(header, file)
        except NotAnalysable as error:
            damage = str(error)
    reason = other_object or damage or triage.why_skipped(header)
    name = text(clean, "PatientName")
    patient_key = "\\".join([clean.PatientID, re.sub(r"\^+(?==|$)", "", name).rstrip("=").casefold()])
    decisive = [patient_key, reason, text(header, "PhotometricInterpretation"), *(text(clean, k) for k in _DECISIVE)]
    return Description(
        sop_class=str(clean.SOPClassUID),
        sop_uid=str(clean.SOPInstanceUID),
        study_uid=str(clean.StudyInstanceUID),
        patient=Patient(text(clean, "PatientID"), text(clean, "IssuerOfPatientID"), name),
        accession=text(clean, "AccessionNumber"),
        study_date=clean.StudyDate,
        is_view=not other_object,
        reason=reason,
        is_damaged=bool(damage),
        laterality=views.laterality(clean),
        view=views.view(clean),
        kind=_kind(clean),
        exposures=_exposures(header),
        header=b"" if other_object else pack(clean),
        header_digest=xxhash.xxh3_128_hexdigest(repr(decisive).encode()),
        details_digest=details_digest(header, is_analysed=not reason),
        encoded_digest=encoded_digest,
        rejections=rejections(header),
    )


def details_digest(header: Dataset, is_analysed: bool) -> str:
    """The same in every encoding of an image."""
    details: list[object] = [text(header, "IssuerOfPatientID")]
    if is_analysed:
        rule = display_rule(header)
        del rule.BitsStored  # encoders change it
        details += [pack(rule), triage.is_synthetic(header), term(header, "PixelIntensityRelationship")]
        details += [[value % 2**16 for value in numbers(header, keyword)] for keyword in _BRIGHTNESS]
    return xxhash.xxh3_128_hexdigest(repr(details).encode())


def _kind(header: Dataset) -> ImageKind:
    if triage.is_synthetic(header):
        return "synthetic"
    return "processing" if header.SOPClassUID == triage.FOR_PROCESSING else "presentation"


def _exposures(header: Dataset) -> list[str]:
    """Anonymisers break references, so the view and the moment of acquisition name an exposure too."""
    if triage.is_synthetic(header):
        return []
    names = [text(header, "SOPInstanceUID")]
    names += [text(source, "ReferencedSOPInstanceUID") for source in items(header, "SourceImageSequence")[:8]]
    if (moment := text(header, "AcquisitionTime")).strip("0.") and views.laterality(header) and views.view(header):
        names.append(f"{views.laterality(header)} {views.view(header)} {moment}")
    return list(filter(None, names))


def _check_and_digest_pixels(header: Dataset, file: BinaryIO) -> str:
    pixels = number(header, "Rows", 0) * number(header, "Columns", 0)
    if pixels > limits.MOST_PIXELS:
        raise NotAnalysable(f"the image has more than the limit of {limits.MOST_PIXELS:,} pixels")
    position, size = file.tell(), file.seek(0, os.SEEK_END)
    file.seek(position)
    if size > limits.LARGEST_MAMMOGRAM_BYTES:
        raise NotAnalysable(f"the image is larger than the limit of {limits.LARGEST_MAMMOGRAM_BYTES >> 20} MiB")
    implicit, little_endian = header.original_encoding
    element = file.read(8 if implicit else 12)
    if len(element) < 8 or not pixels:
        raise NotAnalysable("the image has no pixel data")
    [length] = struct.unpack("<I" if little_endian else ">I", element[-4:])
    start = file.tell()
    if length == _UNDEFINED_LENGTH:
        length = _encapsulated_length(file)
    elif length < pixels * number(header, "BitsAllocated", 8) // 8:
        raise NotAnalysable("the pixel data is shorter than Rows and Columns need")
    if start + length > size:
        raise NotAnalysable("the pixel data is cut short")
    file.seek(start)
    depth = [number(header, keyword, 0) for keyword in ("BitsStored", "HighBit")]
    digest, buffer = xxhash.xxh3_128(repr(depth).encode()), memoryview(bytearray(2**18))
    while length and (count := file.readinto(buffer[:length])):  # type: ignore[attr-defined]
        digest.update(buffer[:count])
        length -= count
    return digest.hexdigest()


def _encapsulated_length(file: BinaryIO) -> int:
    start = file.tell()
    file.size_limit = limits.LARGEST_MAMMOGRAM_BYTES  # type: ignore[attr-defined]
    try:
        file.seek(parse_fragments(file)[1][-1] + 4)
    except (ValueError, IndexError) as error:
        raise NotAnalysable("the compressed pixel data is damaged") from error
    last_length = int.from_bytes(file.read(4), "little")
    return file.tell() + last_length - start
