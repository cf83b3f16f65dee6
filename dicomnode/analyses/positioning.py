"""How the breast lies in one view. These are measurements by stated rules, and need no network of their own."""

import math
from collections.abc import Mapping

import numpy as np
from pydantic import BaseModel

from dicomnode.analyses.analysis import Analysis, DecodedImage
from dicomnode.analyses.anatomy.analysis import Anatomy
from dicomnode.findings import Concept, Outcome, Outcomes, Outline, Point
from dicomnode.imaging import outlines
from dicomnode.inference.predictor import Predictor
from dicomnode.inference.settings import ModelSettings

_AT_EDGE_MM = 1.0
_SHORTEST_CUT_MM = 10.0
_REACH_TOLERANCE_MM = 2.0


class Positioning(BaseModel):
    nipple_line: tuple[Point, Point]  # from the nipple
    nipple_line_mm: float
    muscle_angle_degrees: float | None = None  # from the chest wall
    muscle_length_mm: float | None = None
    muscle_reaches_nipple_line: bool | None = None  # of an MLO view
    tissue_cut_off: list[str] = []  # at the image's front, top or bottom


class PositioningAnalysis(Analysis):
    name = subject = "positioning"
    algorithm = "dicomnode positioning measurement"
    in_reports = Concept("133887000", "SCT", "Image quality analysis")

    def prepare(self, image: DecodedImage, models: Mapping[str, ModelSettings]) -> tuple[Point, bool]:
        height, width = np.multiply(image.pixels.shape, image.spacing).tolist()
        return (width, height), image.is_mlo

    def find(self, prepared: tuple[Point, bool], predictors: Mapping[str, Predictor], earlier: Outcomes) -> Outcome:
        return Outcome(facts=measure(Anatomy.of(earlier), *prepared).model_dump(mode="json"))


def measure(anatomy: Anatomy, size_mm: Point, is_mlo: bool) -> Positioning:
    """The work is done with the chest wall at x = 0, and the breast to its right."""
    across = [x for x, _ in anatomy.breast]
    wall, outward = (min(across), 1) if anatomy.chest_wall_on_left else (max(across), -1)

    def from_wall(points: Outline) -> np.ndarray:
        return np.subtract(points, (wall, 0)) * (outward, 1)

    [nipple] = from_wall([stated := anatomy.nipple_in(is_mlo)])
    end = np.array([0, nipple[1]])
    of_muscle: dict[str, float | bool] = {"muscle_reaches_nipple_line": False} if is_mlo else {}
    if is_mlo and anatomy.muscle:
        end, of_muscle = _to_muscle(nipple, from_wall(anatomy.muscle))
    front = size_mm[0] - wall if anatomy.chest_wall_on_left else wall
    return Positioning.model_validate(
        of_muscle
        | {
            "nipple_line": (stated, (round(wall + outward * end[0], 2), round(end[1], 2))),
            "nipple_line_mm": round(math.dist(nipple, end), 1),
            "tissue_cut_off": _cut_edges(from_wall(anatomy.breast), front, size_mm[1], is_mlo),
        }
    )


def _to_muscle(nipple: np.ndarray, muscle: np.ndarray) -> tuple[np.ndarray, dict[str, float | bool]]:
    """The line meets the muscle's straightened edge at a right angle, and ends there or at the chest wall."""
    (_, top), (depth, bottom) = muscle.min(axis=0), muscle.max(axis=0)
    rows = np.linspace(top, bottom, 65)
    bands = outlines.fill((muscle - (0, top)) * (10, 64 / (bottom - top)), (64, math.ceil(10 * depth) + 1))
    edge = np.maximum.accumulate(bands[:, ::-1], axis=1).sum(axis=1) / 10
    slope, start = np.polyfit((rows[1:] + rows[:-1]) / 2, edge, 1)
    angle = math.atan(-slope)
    outward = np.array([math.cos(angle), math.sin(angle)])
    end = nipple - outward * np.clip((nipple - (start, 0)) @ outward, 0, nipple[0] / outward[0])
    return end, {
        "muscle_angle_degrees": round(math.degrees(angle), 1),
        "muscle_length_mm": round((bottom - top) / outward[0], 1),
        "muscle_reaches_nipple_line": bool(bottom >= end[1] - _REACH_TOLERANCE_MM),
    }


def _cut_edges(skin: np.ndarray, front: float, height: float, is_mlo: bool) -> list[str]:
    """Every breast leaves the image near the chest wall, and an MLO view's does so all along the top."""
    x, y = skin.T
    at_front = y[x > front - _AT_EDGE_MM]
    is_cut = {
        "front": at_front.size and np.ptp(at_front) >= _SHORTEST_CUT_MM,
        "top": not is_mlo and (x[y < _AT_EDGE_MM] > x.max() / 2).any(),
        "bottom": (x[y > height - _AT_EDGE_MM] > x.max() / 2).any(),
    }
    return [edge for edge, cut in is_cut.items() if cut]
