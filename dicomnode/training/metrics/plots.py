"""The FROC and reliability plots, and galleries of the worst cases."""

from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from dicomnode.findings import Outline, Point
from dicomnode.training.data.cases import Case
from dicomnode.training.data.labelled_image import load
from dicomnode.training.metrics.froc import Detection, Froc
from dicomnode.training.metrics.reliability import Band

GALLERY_SIZE = 18
_COLUMNS = 6
_REACH_MM = 35


@dataclass(frozen=True)
class Tile:
    case: Case
    caption: str
    outlines: list[Outline]
    centre: Point | None = None  # none shows the whole image with its muscle


def plot_froc(curves: dict[str, dict[str, Froc]], path: Path) -> None:
    """A panel for each basis, with a line for each source."""
    figure = Figure(figsize=(4.5 * len(curves), 4), layout="constrained")
    rates = np.geomspace(0.05, 8, 200)
    for axes, (title, sources) in zip(figure.subplots(1, len(curves), squeeze=False)[0], curves.items(), strict=True):
        for source, curve in sources.items():
            axes.step(rates, [curve.sensitivity(rate) for rate in rates], where="post", label=plain(source))
        axes.set(title=title, xlabel="False marks an image", ylabel="Sensitivity", xscale="log", ylim=(0, 1.02))
        axes.set_xticks(ticks := [0.125, 0.25, 0.5, 1, 2, 4, 8], map(str, ticks))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


def plot_reliability(bands: list[Band], path: Path) -> None:
    figure = Figure(figsize=(4.5, 4.2), layout="constrained")
    axes, certainties = figure.subplots(), [band.mean_certainty for band in bands]
    shares, lows, highs = np.array([astuple(band.true_share) for band in bands]).reshape(-1, 3).T
    axes.plot((0, 1), (0, 1), color="grey", linestyle=":", label="Perfect")
    axes.errorbar(certainties, shares, np.abs([shares - lows, highs - shares]), marker="o", label="Measured")
    axes.set(title="Reliability of certainty", xlabel="Certainty", ylabel="Share of candidates that hit a lesion")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


def gallery(tiles: list[Tile], title: str, path: Path) -> None:
    if not (tiles := tiles[:GALLERY_SIZE]):
        path.unlink(missing_ok=True)
        return
    rows = -(-len(tiles) // _COLUMNS)
    figure = Figure(figsize=(2.6 * _COLUMNS, 2.9 * rows + 0.4), layout="constrained")
    figure.suptitle(f"{title}. Labels are green, and the model's outlines are yellow.")
    for index, tile in enumerate(tiles, 1):
        image, axes = load(tile.case), figure.add_subplot(rows, _COLUMNS, index)
        height, width = np.multiply(image.pixels.shape, image.spacing)
        axes.imshow(image.pixels, cmap="gray", extent=(0, width, height, 0))
        if (truth := image.lesion_labels if tile.centre else image.muscle) is not None and truth.any():
            axes.contour(truth > 0, [0.5], colors="lime", linewidths=0.8, extent=(0, width, 0, height))
        for outline in tile.outlines:
            axes.fill(*np.transpose(outline), fill=False, edgecolor="gold", linewidth=0.8)
        if tile.centre:
            x, y = tile.centre
            axes.set(xlim=(x - _REACH_MM, x + _REACH_MM), ylim=(y + _REACH_MM, y - _REACH_MM))
        axes.set(facecolor="black", xticks=[], yticks=[])
        axes.set_title(plain(f"{tile.case.image.name[-28:]}\n{tile.caption}"), fontsize=9)
    figure.savefig(path, dpi=100)


def plain(text: str) -> str:
    return text.replace("$", r"\$")


def draw_worst_cases(detections: list[Detection], out: Path, prefix: str = "") -> None:
    misses, false_marks = [], []
    for detection in detections:
        for lesion, score in zip(detection.lesions, detection.lesion_scores, strict=True):
            outlines = [hit.outline] if (hit := detection.best_hit(lesion)) else []
            caption = f"{lesion.diameter_mm:.0f} mm, " + (f"certainty {score:.0%}" if hit else "no candidate")
            misses.append((score, Tile(detection.case, caption, outlines, lesion.centre)))
        for mark in detection.false_marks:
            tile = Tile(detection.case, f"certainty {mark.certainty:.0%}", [mark.outline], mark.centre)
            false_marks.append((-mark.certainty, tile))
    for name, title, tiles in (
        ("misses", "The lesions with the lowest certainty", misses),
        ("false-marks", "The false marks with the highest certainty", false_marks),
    ):
        gallery([tile for _, tile in sorted(tiles, key=lambda each: each[0])], title, out / f"{prefix}{name}.png")
