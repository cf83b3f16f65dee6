"""Running the detector over a table's images."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from rich.console import Console
from rich.progress import track

from dicomnode.detection.findings import Findings, Spacing
from dicomnode.detection.outlines import fill_outline
from dicomnode.training.froc import Outcome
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
            if hit := outcome.best_hit(lesion):
                found = fill_outline(hit.outline, image.pixels.shape, image.spacing)
                outcome.dice[lesion.label] = dice(found > 0, image.mask_of(lesion))
        outcomes.append(outcome)
    return outcomes


def dice(found: np.ndarray, truth: np.ndarray) -> float:
    total = np.count_nonzero(found) + np.count_nonzero(truth)
    return 2 * np.count_nonzero(found & truth) / total if total else 1.0
