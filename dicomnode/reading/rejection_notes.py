"""Rejection notes (IHE Imaging Object Change Management), by which a modality or PACS takes images back."""

from pydicom import Dataset, uid

from dicomnode.reading.attributes import items, text

# PS3.16 CID 7010. A note for an expired retention period says nothing against its images.
_REASONS = {
    "113001": "rejected for quality reasons",
    "113037": "rejected for patient safety reasons",
    "113038": "incorrect modality worklist entry",
}


def rejections(header: Dataset) -> dict[str, str]:
    """The reason, by the UID of each object that the note rejects. Empty for any other object."""
    if text(header, "SOPClassUID") != uid.KeyObjectSelectionDocumentStorage:
        return {}
    titles = [text(title, "CodeValue") for title in items(header, "ConceptNameCodeSequence")]
    if not (reason := next(filter(None, map(_REASONS.get, titles)), None)):
        return {}
    evidence = items(header, "CurrentRequestedProcedureEvidenceSequence")
    holders = [series for study in evidence for series in items(study, "ReferencedSeriesSequence")]
    return {
        text(reference, "ReferencedSOPInstanceUID"): reason
        for holder in (*holders, *items(header, "ContentSequence"))
        for reference in items(holder, "ReferencedSOPSequence")
    }
