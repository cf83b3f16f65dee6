"""An exam's findings as plain data, for JSON."""

from typing import Any

from dicomnode import __version__
from dicomnode.findings import Outline
from dicomnode.results.exam import Exam, View


def summary(exam: Exam) -> dict[str, Any]:
    """Points are [column, row] in the stored image, from the top-left corner of its first pixel."""
    return {
        "study_uid": str(exam.views[0].header.StudyInstanceUID),
        "version": __version__,
        "model_version": exam.model_version,
        "operating_point": exam.operating_point,
        "all_views_analysed": not exam.not_analysed,
        "statements": exam.statements(),
        "images": [_image(exam, view) for view in exam.views],
    }


def _image(exam: Exam, view: View) -> dict[str, Any]:
    def pixels(points: Outline) -> list[list[float]]:
        return view.geometry.to_stored(points).round(1).tolist()

    image: dict[str, Any] = {
        "sop_uid": str(view.header.SOPInstanceUID),
        "laterality": view.header.ImageLaterality or None,
        "view": view.header.ViewPosition or None,
        "analysed": bool(view.findings),
    }
    if not view.findings:
        return image | {"reason": view.reason, "candidates": None}
    candidates = [
        {
            "label": mark.label,
            "certainty": round(mark.candidate.certainty, 4),
            "long_axis_mm": mark.candidate.long_axis_mm,
            "area_mm2": mark.candidate.area_mm2,
            "over_muscle": mark.candidate.over_muscle,
            "tracking_id": mark.tracking_id,
            "tracking_uid": str(mark.tracking_uid),
            "centre": pixels([mark.candidate.centre])[0],
            "outline": pixels(mark.candidate.outline),
        }
        for mark in exam.marks(view)
    ]
    return image | {
        "pixel_spacing_mm": list(view.geometry.stored_spacing),
        "candidates": candidates,
        "muscle": view.findings.muscle and pixels(view.findings.muscle),
        "breast": pixels(view.findings.breast),
    }
