"""The figures of `dicomnode evaluate pectoral`, after Kim et al. 2020."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dicomnode.analyses.analysis import DecodedImage
from dicomnode.analyses.anatomy.analysis import AnatomyAnalysis
from dicomnode.analyses.detector import Detector
from dicomnode.errors import UserError
from dicomnode.findings import Outline, Spacing
from dicomnode.imaging.outlines import fill_outline
from dicomnode.training.data.cases import Case
from dicomnode.training.data.labelled_image import images, naming_the_row
from dicomnode.training.metrics import plots
from dicomnode.training.metrics.detections import dice
from dicomnode.training.metrics.estimates import Cell, Tables, bootstrap, by_source, mean
from dicomnode.training.pectoral import ransac

_MEASURES = ("Dice", "sensitivity", "specificity", "accuracy", "FP rate", "FN rate")


@dataclass(frozen=True)
class Agreement:
    case: Case
    outline: Outline | None
    measures: dict[str, float]


def compare(found: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """FP and FN rates are shares of the true muscle's area."""
    extra, missed = np.count_nonzero(found & ~truth), np.count_nonzero(truth & ~found)
    muscle, rest = np.count_nonzero(truth) or 1, np.count_nonzero(~truth) or 1
    values = (
        *(dice(found, truth), 1 - missed / muscle, 1 - extra / rest),
        *(1 - (extra + missed) / truth.size, extra / muscle, missed / muscle),
    )
    return dict(zip(_MEASURES, values, strict=True))


def measure(
    find: Callable[[np.ndarray, Spacing], Outline | None], cases: Sequence[Case], coarsest_mm: float
) -> list[Agreement]:
    agreements = []
    for image in images([case for case in cases if case.pectoral_mask], coarsest_mm, "Segmenting"):
        assert image.muscle is not None
        with naming_the_row(image.case):
            outline = find(image.pixels, image.spacing)
        found = (
            fill_outline(outline, image.muscle.shape, image.mask_spacing) if outline else np.zeros_like(image.muscle)
        )
        agreements.append(Agreement(image.case, outline, compare(found > 0, image.muscle > 0)))
    return agreements


def muscle_finder(detector: Detector) -> Callable[[np.ndarray, Spacing], Outline | None]:
    def find(pixels: np.ndarray, spacing: Spacing) -> Outline | None:
        analysis = AnatomyAnalysis()
        prepared = analysis.prepare(DecodedImage(pixels, spacing, is_mlo=True), detector.models.settings)
        return analysis.find(prepared, detector.predictors, {}).regions.get("muscle")

    return find


def evaluate(detector: Detector, cases: Sequence[Case], out: Path) -> Tables:
    finders = {"U-Net": muscle_finder(detector), "RANSAC": ransac.find_muscle}
    methods = {name: measure(find, cases, detector.models.coarsest_input_mm) for name, find in finders.items()}
    if not methods["U-Net"]:
        raise UserError("no row of this split and source has a pectoral_mask")
    worst = sorted(methods["U-Net"], key=lambda each: each.measures["Dice"])
    tiles = [
        plots.Tile(each.case, f"Dice {each.measures['Dice']:.2f}", [each.outline] if each.outline else [])
        for each in worst
    ]
    plots.gallery(tiles, "The muscles with the lowest Dice", out / "worst-muscles.png")
    groups = {f"{source}, {name}": own for name, each in methods.items() for source, own in by_source(each).items()}
    return summarise(dict(sorted(groups.items(), key=lambda group: group[1][0].case.source)))


def summarise(groups: dict[str, list[Agreement]]) -> Tables:
    means: list[dict[str, Cell]] = []
    counts: list[dict[str, Cell]] = []
    for name, group in groups.items():
        estimates = bootstrap(
            group, lambda sample: [mean([each.measures[key] for each in sample]) for key in _MEASURES]
        )
        means.append({"data": name, "images": len(group), **dict(zip(_MEASURES, estimates, strict=True))})
        scores = np.array([each.measures["Dice"] for each in group])
        worse_rate = np.array([max(each.measures["FP rate"], each.measures["FN rate"]) for each in group])
        bands = {
            "good (Dice 0.9 or more)": scores >= 0.9,
            "acceptable": (scores >= 0.5) & (scores < 0.9),
            "unacceptable (under 0.5)": scores < 0.5,
            "FP and FN under 5%": worse_rate < 0.05,
            "the worse 5 to 15%": (worse_rate >= 0.05) & (worse_rate <= 0.15),
            "the worse over 15%": worse_rate > 0.15,
        }
        counts.append({"data": name, **{band: int(members.sum()) for band, members in bands.items()}})
    return {"Means over images": means, "Images in each band": counts}
