"""The figures of `dicomnode evaluate density`, by exam."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sklearn.metrics import cohen_kappa_score

from dicomnode.analyses.density import COMPOSITIONS, composition, level_of
from dicomnode.analyses.detector import Detector
from dicomnode.errors import UserError
from dicomnode.training.data.cases import Case
from dicomnode.training.data.labelled_image import images, naming_the_row
from dicomnode.training.metrics.estimates import Cell, Tables, bootstrap, by_source, mean

_FIGURES = ("linearly weighted kappa", "same letter", "same of fatty and dense")


@dataclass(frozen=True)
class Rating:
    case: Case
    stated: str
    found: str


def evaluate(detector: Detector, cases: Sequence[Case]) -> Tables:
    exams: dict[tuple[str, str], list[tuple[Case, float]]] = defaultdict(list)
    for image in images([case for case in cases if case.density], detector.models.coarsest_input_mm, "Rating"):
        with naming_the_row(image.case):
            outcomes = detector.detect(image.pixels, image.spacing, image.is_mlo, only="density")
        exams[image.case.patient, image.case.exam].append((image.case, level_of(outcomes["density"])))
    if not exams:
        raise UserError("no row of this split and source has a density")
    ratings = [
        Rating(own[0][0], composition([case.density_level for case, _ in own]), composition([each for _, each in own]))
        for own in exams.values()
    ]
    agreement: list[dict[str, Cell]] = [
        {"source": source, "exams": len(own), **dict(zip(_FIGURES, bootstrap(own, _figures), strict=True))}
        for source, own in by_source(ratings).items()
    ]
    pairs = [(each.stated, each.found) for each in ratings]
    counts: list[dict[str, Cell]] = [
        {"stated": stated, **{f"found {found}": pairs.count((stated, found)) for found in COMPOSITIONS}}
        for stated in COMPOSITIONS
    ]
    return {"Agreement with the stated composition": agreement, "Exams": counts}


def _figures(ratings: Sequence[Rating]) -> list[float]:
    stated, found = [each.stated for each in ratings], [each.found for each in ratings]
    varies = len({*stated, *found}) > 1
    return [
        cohen_kappa_score(stated, found, labels=list(COMPOSITIONS), weights="linear") if varies else math.nan,
        mean([each.stated == each.found for each in ratings]),
        mean([(each.stated > "b") == (each.found > "b") for each in ratings]),
    ]
