"""An exam's findings as plain data, for JSON."""

from typing import Any

from pydicom import uid

from dicomnode import __version__
from dicomnode.analyses import catalogue
from dicomnode.exam import quality, statements
from dicomnode.exam.scores import scores
from dicomnode.findings import Outline
from dicomnode.reading.attributes import text
from dicomnode.reading.dicom_view import DicomExam, DicomMark, DicomView, device_of
from dicomnode.results.elements import tracking_uid


def summary(exam: DicomExam) -> dict[str, Any]:
    """Points are [column, row] in the stored image, from the top-left corner of its first pixel."""
    found, header = scores(exam), exam.views[0].header
    return {
        "study_uid": str(header.StudyInstanceUID),
        "accession": text(header, "AccessionNumber"),
        "patient_id": text(header, "PatientID"),
        "study_date": text(header, "StudyDate"),
        "device": device_of(exam.views),
        "version": __version__,
        "model_version": exam.model_version,
        "operating_point": exam.operating_point,
        "all_views_analysed": exam.is_searched_whole,
        "missing_views": exam.missing_views,
        "exam_score": found.exam,
        "breast_scores": found.breasts,
        "score_is_partial": found.is_partial,
        "highest_certainty": max((mark.finding.certainty for mark in exam.candidates), default=0.0),
        "density": exam.density,
        "statements": statements.statements(exam),
        "images": [_image(exam, view) for view in exam.views],
        "rejected_images": [_identity(view) | {"reason": view.rejection} for view in exam.rejected],
    }


def _identity(view: DicomView) -> dict[str, Any]:
    return {"sop_uid": view.uid, "laterality": view.laterality or None, "view": view.projection or None}


def _image(exam: DicomExam, view: DicomView) -> dict[str, Any]:
    reasons = list(dict.fromkeys(filter(None, (statements.why_not_searched(view, each) for each in exam.searches))))
    image = _identity(view) | {"analysed": not reasons} | ({"reason": "; ".join(reasons)} if reasons else {})
    for search in (each for each in catalogue.ANALYSES if each.marking):
        assert search.marking
        marks = [_mark(mark) for mark in exam.marks(view) if mark.analysis is search]
        image[search.marking.key] = marks if view.was_searched_by(search.name) else None
    if not view.is_analysed:
        return image
    return image | {
        "pixel_spacing_mm": list(view.geometry.stored_spacing),
        "muscle": view.anatomy.muscle and _pixels(view, view.anatomy.muscle),
        "breast": _pixels(view, view.anatomy.breast),
        "nipple": view.anatomy.nipple and _pixels(view, [view.anatomy.nipple])[0],
        "positioning": _positioning(exam, view),
    }


def _positioning(exam: DicomExam, view: DicomView) -> dict[str, Any] | None:
    if not view.positioning:
        return None
    return view.positioning.model_dump() | {
        "nipple_line": _pixels(view, list(view.positioning.nipple_line)),
        "nipple_line_shortfall_mm": (shortfall := quality.shortfall_mm(exam, view)),
        "nipple_line_within_10_mm": quality.is_within_tolerance(shortfall),
        "faults": quality.faults(exam, view),
    }


def _mark(mark: DicomMark) -> dict[str, Any]:
    specks = [(speck.x, speck.y) for speck in mark.finding.specks]
    return {
        "id": str(uid.generate_uid(entropy_srcs=[mark.identity, "finding"])),
        "label": mark.label,
        "certainty": round(mark.finding.certainty, 4),
        **{measure.key: measure.value for measure in mark.analysis.measures(mark.finding)},
        "over_muscle": mark.finding.over_muscle,
        "tracking_id": mark.tracking_id,
        "tracking_uid": str(tracking_uid(mark.lesion)),
        "centre": _pixels(mark.view, [mark.finding.centre])[0],
        "outline": _pixels(mark.view, mark.finding.outline),
        **({"specks": _pixels(mark.view, specks)} if specks else {}),
    }


def _pixels(view: DicomView, points: Outline) -> list[list[float]]:
    return view.geometry.to_stored(points).round(1).tolist()
