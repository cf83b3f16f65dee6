"""An exam as the viewer's script takes it. Points are in mm on the upright image."""

import numpy as np

from dicomnode.analyses import catalogue
from dicomnode.exam.statements import gaps, remarks
from dicomnode.ledger.schema import Verdict
from dicomnode.reading.dicom_view import DicomMark, DicomView
from dicomnode.results.pictures import hanging_rows
from dicomnode.service.feedback import Reading
from dicomnode.web.rendering import Json
from dicomnode.workers.picture_worker import TILE


def viewer_data(reading: Reading) -> Json:
    exam, exam_record, judged = reading.exam, reading.study.exam_record, reading.judged_marks()
    marks = [_mark(reading, mark, judged.get(mark)) for mark in sorted(exam.candidates, key=lambda mark: mark.number)]
    others = [
        _verdict_with_no_mark(reading.keys[view], view, verdict)
        for view in exam.analysed
        for verdict in reading.verdicts(view)
        if verdict not in judged.values()
    ]
    reviews = exam_record.reviews if exam_record and exam_record.reviewed else []
    return {
        "tile": TILE,
        "isSettled": reading.is_settled,
        "gaps": gaps(exam) if reading.is_settled else ["This exam is still being received or analysed."],
        "remarks": remarks(exam) if reading.is_settled else [],
        "views": [view and _view(reading, view) for row in hanging_rows(exam.views) for view in row],
        "marks": marks + others,
        "weakerPoints": exam.weaker_points,
        "colours": {each.name: f"rgb{each.marking.colour}" for each in catalogue.ANALYSES if each.marking},
        "reviewer": reviews[-1].reader if reviews else None,
        "isKept": any(review.kept_file for review in reviews),
    }


def _view(reading: Reading, view: DicomView) -> Json:
    if not view.is_analysed:
        return {"name": view.name, "reason": view.reason}
    geometry, anatomy = view.geometry, view.anatomy
    return {
        "name": view.name,
        "key": reading.keys[view],
        "imageId": view.image_id,
        "side": view.laterality,
        "size": geometry.upright_size_mm(),
        "pixel": geometry.upright_spacing(geometry.stored_spacing)[::-1],
        "isMirrored": view.hangs_mirrored,
        "box": [*np.min(anatomy.breast, axis=0).tolist(), *np.max(anatomy.breast, axis=0).tolist()],
        "chestWallOnLeft": anatomy.chest_wall_on_left,
        "muscle": anatomy.muscle,
        "nippleLine": view.positioning and view.positioning.nipple_line,
    }


def _mark(reading: Reading, mark: DicomMark, verdict: Verdict | None) -> Json:
    exam = reading.exam
    suspicion = "" if mark.finding.suspicion is None else f", suspicion {mark.finding.suspicion:.2f}"
    return {
        "id": mark.identity,
        "lesion": mark.label,
        "view": reading.keys[mark.view],
        "analysis": mark.analysis.name,
        "caption": mark.caption,
        "facts": f"{mark.view.name}: {mark.percent}, {mark.size}{suspicion}",
        "weakness": exam.weakness_of(mark),
        "centre": mark.finding.centre,
        "outline": mark.finding.outline,
        "judgement": verdict and verdict.judgement,
        "reader": verdict and verdict.reader,
    }


def _verdict_with_no_mark(image_key: str, view: DicomView, verdict: Verdict) -> Json:
    is_added, kind = verdict.judgement == "missed", "mass" if verdict.analysis == "masses" else "cluster"
    size = f"{np.ptp(verdict.outline, axis=0).max():.0f} mm"
    return {
        "id": verdict.id,
        "lesion": f"Missed {kind}" if is_added else f"A {kind} of an earlier analysis",
        "view": image_key,
        "analysis": verdict.analysis,
        "caption": f"{'missed' if is_added else 'earlier'}, {size}",
        "facts": f"{view.name}: {size}" + ("" if is_added else f", judged {verdict.judgement}"),
        "weakness": 0,
        "centre": verdict.centre,
        "outline": verdict.outline,
        "judgement": verdict.judgement,
        "reader": verdict.reader,
        "isReaders": True,
    }
