"""Running the detector over a table's images."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial.distance import pdist

from dicomnode.errors import NotAnalysable
from dicomnode.exam.assembly import Exam, assemble
from dicomnode.exam.views import View
from dicomnode.findings import Finding, Outcomes, Spacing
from dicomnode.imaging.outlines import fill_outline
from dicomnode.training.data.labelled_image import LabelledImage, Lesion, naming_the_row
from dicomnode.training.metrics.froc import Detection, OutlineFit, hits

Detect = Callable[[np.ndarray, Spacing, bool], Outcomes]


def collect(
    detect: Detect, labelled: Iterable[LabelledImage], analysis: str, truth_of: Callable[[LabelledImage], list[Lesion]]
) -> list[Detection]:
    """Images that the analysis does not accept are left out."""
    detections = []
    for image in labelled:
        with naming_the_row(image.case):
            outcomes = detect(image.pixels, image.spacing, image.is_mlo)
            if outcomes[analysis].is_declined:
                continue
            if reason := outcomes[analysis].reason:
                raise NotAnalysable(reason)
        case = image.case
        view = View(uid=case.where, laterality=case.laterality or "", projection=case.view, outcomes=outcomes)
        truth = truth_of(image)
        detection = Detection(case, truth, outcomes[analysis].findings, image.ignored_regions(), view, analysis)
        for lesion in truth if case.lesion_mask and case.lesion_label == "outline" else ():
            for hit in (each for each in detection.candidates if hits(each.centre, lesion)):
                detection.fits[lesion.label, hit.centre] = outline_fit(hit, image.mask_of(lesion), image.mask_spacing)
        detections.append(detection)
    return with_other_views(detections)


def outline_fit(hit: Finding, truth: np.ndarray, spacing: Spacing) -> OutlineFit:
    corners = cv2.convexHull(cv2.findNonZero(truth.view(np.uint8)))[:, 0] * spacing[::-1]
    found = fill_outline(hit.outline, truth.shape, spacing)
    return OutlineFit(dice(found > 0, truth), float(hit.long_axis_mm - pdist(corners).max(initial=0)))


def by_exam(detections: Sequence[Detection]) -> dict[tuple[str, str], list[Detection]]:
    exams: dict[tuple[str, str], list[Detection]] = defaultdict(list)
    for detection in detections:
        exams[detection.case.patient, detection.case.exam].append(detection)
    return exams


def exam_of(detections: Sequence[Detection]) -> Exam[View]:
    return assemble([detection.view for detection in detections if detection.view], "balanced")


def with_other_views(detections: Sequence[Detection]) -> list[Detection]:
    """With the certainties that a node would report for their exams."""
    weighed = {key: each for own in by_exam(detections).values() for key, each in exam_of(own).findings.items()}
    return [replace(each, candidates=weighed[each.view, each.analysis]) for each in detections if each.view]


def dice(found: np.ndarray, truth: np.ndarray) -> float:
    total = np.count_nonzero(found) + np.count_nonzero(truth)
    return 2 * np.count_nonzero(found & truth) / total if total else 1.0
