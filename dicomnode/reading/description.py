"""All that is known of an object before its pixels are decoded."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import xxhash
from pydicom import Dataset

from dicomnode.errors import NotAnalysable
from dicomnode.exam.patients import Patient
from dicomnode.findings import Spacing
from dicomnode.kinds import ImageKind
from dicomnode.reading import triage, views
from dicomnode.reading.attributes import items, numbers, term, text
from dicomnode.reading.clean_header import clean_header, pack, with_identity
from dicomnode.reading.encoded_pixels import checked_length
from dicomnode.reading.files import open_dataset, parse_header, skip_to_pixels
from dicomnode.reading.greyscale import display_rule
from dicomnode.reading.identity import identity_as_sent
from dicomnode.reading.rejection_notes import rejections
from dicomnode.reading.spacing import supply_spacing

# Looser than the standard, which anonymisers break, but never a path.
_USABLE_UID = re.compile(r"[0-9A-Za-z]+([._-][0-9A-Za-z]+)*\.?")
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
    is_view: bool  # a view of a breast, which reports list whether or not it is analysed
    reason: str | None  # why it is not analysed
    is_damaged: bool
    laterality: str
    view: str
    kind: ImageKind
    exposures: list[str]  # twins share one of these
    header: bytes  # cleaned and packed
    header_digest: str  # of whose image it is, and of what. Purged images are remembered by it, so its form is fixed
    details_digest: str  # of the other attributes whose correction changes the results
    rejections: dict[str, str]  # if it is a rejection note


def describe(source: Path | bytes, stated_spacing: Spacing | None = None) -> Description:
    """Of a file, or of its first bytes. Raises NotAnalysable if it cannot even be filed under a study."""
    try:
        with open_dataset(source) as file:
            return _describe(parse_header(file), file, stated_spacing)
    except (NotAnalysable, MemoryError):
        raise
    except Exception as error:  # pydicom raises many kinds of error on malformed data, OSError among them
        if isinstance(error, OSError) and error.errno:
            raise
        raise NotAnalysable("the data is not DICOM, or its header is damaged") from error


def _describe(header: Dataset, file: BinaryIO, stated_spacing: Spacing | None) -> Description:
    identity = identity_as_sent(header)
    for keyword in ("SOPClassUID", "SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID"):
        value = text(header, keyword) or ("1" if keyword == "SeriesInstanceUID" else "")
        if len(value) > 64 or not _USABLE_UID.fullmatch(value):
            raise NotAnalysable(f"{keyword} is missing or is no UID")
    other_object = triage.why_not_a_view(header, is_vouched_for=supply_spacing(header, stated_spacing))
    clean = clean_header(header)
    damage = None
    if not other_object and triage.needs_pixels(header):
        skip_to_pixels(file, header)
        try:
            checked_length(header, file)
        except NotAnalysable as error:
            damage = str(error)
    standard_reason = other_object or damage or triage.why_skipped(header)
    reason = standard_reason or triage.why_skipped_in_vendor_words(header)
    return Description(
        sop_class=str(clean.SOPClassUID),
        sop_uid=str(clean.SOPInstanceUID),
        study_uid=str(clean.StudyInstanceUID),
        patient=Patient(text(clean, "PatientID"), text(clean, "IssuerOfPatientID"), text(clean, "PatientName")),
        accession=text(clean, "AccessionNumber"),
        study_date=clean.StudyDate,
        is_view=not other_object,
        reason=reason,
        is_damaged=bool(damage),
        laterality=views.laterality(clean),
        view=views.view(clean),
        kind="presentation" if other_object else triage.kind_of(header),
        exposures=_exposures(header),
        header=b"" if other_object else pack(with_identity(clean, identity)),
        header_digest=_header_digest(header, clean, standard_reason),
        details_digest=details_digest(header, is_analysed=not reason),
        rejections=rejections(header),
    )


def _header_digest(header: Dataset, clean: Dataset, reason: str | None) -> str:
    """Vendors' words have no part in it, so that learning more of them leaves it as it is."""
    name = re.sub(r"\^+(?==|$)", "", text(clean, "PatientName")).rstrip("=").casefold()
    attributes = {keyword: text(clean, keyword) for keyword in _DECISIVE}
    attributes |= {"ImageLaterality": views.standard_laterality(header), "ViewPosition": views.standard_view(header)}
    patient = "\\".join([text(clean, "PatientID"), name])
    decisive = [patient, reason, text(header, "PhotometricInterpretation"), *attributes.values()]
    return xxhash.xxh3_128_hexdigest(repr(decisive).encode())


def details_digest(header: Dataset, is_analysed: bool) -> str:
    """The same in every encoding of an image."""
    details: list[object] = [text(header, "IssuerOfPatientID")]
    if is_analysed:
        rule = display_rule(header)
        del rule.BitsStored  # encoders change it
        details += [pack(rule), triage.is_synthetic(header), term(header, "PixelIntensityRelationship")]
        details += [[value % 2**16 for value in numbers(header, keyword)] for keyword in _BRIGHTNESS]
        details += [views.laterality(header), views.view(header), numbers(header, "NominalScannedPixelSpacing")]
    return xxhash.xxh3_128_hexdigest(repr(details).encode())


def _exposures(header: Dataset) -> list[str]:
    """Anonymisers break references, so the view and the moment of acquisition name an exposure too."""
    if triage.is_synthetic(header):
        return []
    names = [text(header, "SOPInstanceUID")]
    names += [text(source, "ReferencedSOPInstanceUID") for source in items(header, "SourceImageSequence")[:8]]
    if (moment := text(header, "AcquisitionTime")).strip("0.") and views.has_position(header):
        names.append(f"{views.laterality(header)} {views.view(header)} {moment}")
    return list(filter(None, names))
