"""Running the detector over a table's images."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from rich.console import Console
from rich.progress import track

from dicomnode.analyses.masses.scoring import with_other_view
from dicomnode.exam.pairing import other_view
from dicomnode.findings import Findings, Spacing
from dicomnode.imaging.outlines import fill_outline
from dicomnode.training.data.cases import Case
from dicomnode.training.data.labelled_image import LabelledImage, load, naming_the_row
from dicomnode.training.metrics.froc import Detection, hits

Detect = Callable[[np.ndarray, Spacing, bool], Findings]


def images(cases: Sequence[Case], description: str) -> Iterator[LabelledImage]:
    return map(load, track(cases, description, console=Console(stderr=True), transient=True))


def collect(detect: Detect, cases: Sequence[Case], description: str = "Detecting") -> list[Detection]:
    detections = []
    for image in images(cases, description):
        with naming_the_row(image.case):
            findings = detect(image.pixels, image.spacing, image.is_mlo)
        detection = Detection(image.case, image.lesions(), findings.candidates, findings)
        for lesion in detection.lesions if image.case.lesion_label == "outline" else ():
            for hit in (each for each in detection.candidates if hits(each.centre, lesion)):
                found = fill_outline(hit.outline, image.pixels.shape, image.spacing)
                detection.dice[lesion.label, hit.centre] = dice(found > 0, image.mask_of(lesion))
        detections.append(detection)
    return with_other_views(detections)


def by_exam(detections: Sequence[Detection]) -> dict[tuple[str, str], list[Detection]]:
    exams: dict[tuple[str, str], list[Detection]] = defaultdict(list)
    for detection in detections:
        exams[detection.case.patient, detection.case.exam].append(detection)
    return exams


def with_other_views(detections: Sequence[Detection]) -> list[Detection]:
    exams = by_exam(detections)
    rescored = []
    for detection in detections:
        assert detection.findings
        other = other_view(detection, exams[detection.case.patient, detection.case.exam])
        paired = with_other_view(detection.findings, other.findings if other else None, detection.view == "MLO")
        rescored.append(detection.with_findings(paired))
    return rescored


def dice(found: np.ndarray, truth: np.ndarray) -> float:
    total = np.count_nonzero(found) + np.count_nonzero(truth)
    return 2 * np.count_nonzero(found & truth) / total if total else 1.0
