"""Running the detector over a table's images."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from rich.console import Console
from rich.progress import track

from dicomnode.detection.findings import Findings, Spacing
from dicomnode.detection.outlines import fill_outline
from dicomnode.detection.pairing import other_view
from dicomnode.detection.scoring import with_other_view
from dicomnode.training.froc import Outcome, hits
from dicomnode.training.labelled_image import LabelledImage, load, naming_the_row
from dicomnode.training.table import Case

Detect = Callable[[np.ndarray, Spacing, bool], Findings]


def images(cases: Sequence[Case], description: str) -> Iterator[LabelledImage]:
    return map(load, track(cases, description, console=Console(stderr=True), transient=True))


def collect(detect: Detect, cases: Sequence[Case], description: str = "Detecting") -> list[Outcome]:
    outcomes = []
    for image in images(cases, description):
        with naming_the_row(image.case):
            findings = detect(image.pixels, image.spacing, image.is_mlo)
        outcome = Outcome(image.case, image.lesions(), findings.candidates, findings)
        for lesion in outcome.lesions if image.case.lesion_label == "outline" else ():
            for hit in (each for each in outcome.candidates if hits(each.centre, lesion)):
                found = fill_outline(hit.outline, image.pixels.shape, image.spacing)
                outcome.dice[lesion.label, hit.centre] = dice(found > 0, image.mask_of(lesion))
        outcomes.append(outcome)
    return with_other_views(outcomes)


def by_exam(outcomes: Sequence[Outcome]) -> dict[tuple[str, str], list[Outcome]]:
    exams: dict[tuple[str, str], list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        exams[outcome.case.patient, outcome.case.exam].append(outcome)
    return exams


def with_other_views(outcomes: Sequence[Outcome]) -> list[Outcome]:
    exams = by_exam(outcomes)
    rescored = []
    for outcome in outcomes:
        assert outcome.findings
        other = other_view(outcome, exams[outcome.case.patient, outcome.case.exam])
        paired = with_other_view(outcome.findings, other.findings if other else None, outcome.view == "MLO")
        rescored.append(outcome.with_findings(paired))
    return rescored


def dice(found: np.ndarray, truth: np.ndarray) -> float:
    total = np.count_nonzero(found) + np.count_nonzero(truth)
    return 2 * np.count_nonzero(found & truth) / total if total else 1.0
