"""The figures of `dicomnode evaluate calcifications`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from dicomnode.analyses.detector import Detector
from dicomnode.errors import UserError
from dicomnode.findings import DEFAULT_POINT
from dicomnode.training.calcifications import detectors, faint_clusters
from dicomnode.training.data.cases import Case
from dicomnode.training.metrics import plots
from dicomnode.training.metrics.estimates import Cell, Tables, bootstrap, by_source
from dicomnode.training.metrics.froc import Detection, Froc
from dicomnode.training.metrics.operating_points import operating_rows
from dicomnode.training.searches import CLUSTERS

_RATES = (0.05, 0.1, 0.25, 0.5)


def evaluate(detector: Detector, cases: Sequence[Case], out: Path, with_stress: bool) -> Tables:
    if not (detections := CLUSTERS.detections(detector, cases)):
        raise UserError("no row of this split and source is sure about clusters, and fine enough to search")
    grading, sources = detector.models.settings["calcifications"].scoring.grading, by_source(detections)
    threshold = grading.threshold(DEFAULT_POINT)
    tables = {
        "Clusters: sensitivity at false marks an image": _froc_rows(sources),
        "Operating points": operating_rows(sources, grading),
    }
    if normals := [each.case for each in detections if each.case.finding == "none"]:
        curves = faint_clusters.sensitivities(detector, normals, grading.threshold("specific"))
        faint_clusters.plot(curves, out / "faint-clusters.png")
        tables["Simulated clusters: sensitivity at the specific point, by contrast over the noise"] = [
            {"specks": count, **{f"{contrast:g}": share for contrast, share in curve.items()}}
            for count, curve in curves.items()
        ]
    if with_stress:
        rows: list[dict[str, Cell]] = []
        for name in detectors.CHANGES:
            detect = partial(detectors.detect_changed, CLUSTERS.detect(detector), name)
            curve = Froc(CLUSTERS.detections(detector, [each.case for each in detections], name, detect))
            figures = curve.sensitivity(0.1), curve.sensitivity_above(threshold), curve.false_marks_above(threshold)
            names = "sensitivity at 0.1", "sensitivity at the default", "its false marks an image"
            rows.append({"detector": name, **dict(zip(names, figures, strict=True))})
        tables["Other detectors"] = rows
    plots.draw_worst_cases(detections, out, "clusters-")
    return tables


def _froc_rows(sources: dict[str, list[Detection]]) -> list[dict[str, Cell]]:
    rows: list[dict[str, Cell]] = []
    for source, detections in sources.items():
        estimates = bootstrap(detections, lambda sample: list(map(Froc(sample).sensitivity, _RATES)))
        count = sum(len(each.lesions) for each in detections)
        label: dict[str, Cell] = {"source": source, "clusters": count, "images without": len(detections) - count}
        rows.append(label | {f"{rate:g}": each for rate, each in zip(_RATES, estimates, strict=True)})
    return rows
