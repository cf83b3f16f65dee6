"""The figures of `dicomnode evaluate nipple`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dicomnode.analyses.anatomy.analysis import Anatomy
from dicomnode.analyses.detector import Detector
from dicomnode.errors import UserError
from dicomnode.findings import Point
from dicomnode.training.data.cases import Case
from dicomnode.training.data.labelled_image import images, naming_the_row
from dicomnode.training.metrics import plots
from dicomnode.training.metrics.estimates import Cell, Tables, bootstrap, by_source


@dataclass(frozen=True)
class Placing:
    case: Case
    stated: Point
    found: Point

    @property
    def error_mm(self) -> float:
        return math.dist(self.stated, self.found)


def evaluate(detector: Detector, cases: Sequence[Case], out: Path) -> Tables:
    methods: dict[str, list[Placing]] = {"network": [], "shape alone": []}
    labelled = [case for case in cases if case.nipple_row is not None]
    if not labelled:
        raise UserError("no row of this split and source has a nipple_row and a nipple_column")
    for image in images(labelled, detector.models.coarsest_input_mm, "Finding nipples"):
        with naming_the_row(image.case):
            anatomy = Anatomy.of(detector.detect(image.pixels, image.spacing, image.is_mlo, only="anatomy"))
        assert image.nipple
        methods["network"].append(Placing(image.case, image.nipple, anatomy.nipple_in(image.is_mlo)))
        methods["shape alone"].append(Placing(image.case, image.nipple, anatomy.guessed_nipple(image.is_mlo)))
    worst = sorted(methods["network"], key=lambda each: -each.error_mm)
    tiles = [
        plots.Tile(each.case, f"{each.error_mm:.1f} mm", [[each.stated, each.found]], each.stated) for each in worst
    ]
    plots.gallery(tiles, "The worst nipples, each with a line from the label at its centre", out / "worst-nipples.png")
    rows: list[dict[str, Cell]] = []
    for method, placings in methods.items():
        for source, own in by_source(placings).items():
            median, ninetieth = bootstrap(
                own, lambda sample: np.percentile([each.error_mm for each in sample], (50, 90)).tolist()
            )
            rows.append(
                {"source": source, "method": method, "images": len(own), "median": median, "90th percentile": ninetieth}
            )
    return {"The nipple's error in mm": rows}
