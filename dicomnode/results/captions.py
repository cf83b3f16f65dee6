"""Where captions go, so that none covers another and none is cut off."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dicomnode.findings import Point

Box = tuple[float, float, float, float]  # left, top, right, bottom
_STEPS_ACROSS = 48


@dataclass(frozen=True)
class Caption:
    box: Box
    anchor: Point  # on the outline, where it is nearest to the box

    @property
    def middle(self) -> Point:
        left, top, right, bottom = self.box
        return (left + right) / 2, (top + bottom) / 2

    @property
    def leader(self) -> tuple[Point, Point]:
        """The line that ties the caption to its outline."""
        x, y = np.clip(self.anchor, self.box[:2], self.box[2:]).tolist()
        return self.anchor, (x, y)


def place_captions(
    outlines: Sequence[np.ndarray], widths: Sequence[float], line_height: float, area: Box
) -> list[Caption]:
    """Each takes the free place nearest to its outline, off all outlines where the area has room for that.

    Captions stand on lines, so there is always a free place: past the area's bottom, once the area is full.
    """
    left, top, right, bottom = area
    lines = top + line_height * np.arange(max((bottom - top) // line_height, 0) + len(outlines))
    marks = np.array([(*outline.min(0), *outline.max(0)) for outline in outlines])
    farthest = np.hypot(right, bottom + line_height * len(outlines))
    captions: list[Caption] = []
    for outline, mark, width in zip(outlines, marks, widths, strict=True):
        x, y = (each.ravel() for each in np.meshgrid(np.linspace(left, max(right - width, left), _STEPS_ACROSS), lines))
        boxes = np.column_stack([x, y, x + width, y + line_height])
        under_mark = ((mark[0] + mark[2] - width) / 2, mark[3])
        gap = np.maximum(0, np.maximum(mark[:2] - boxes[:, 2:], boxes[:, :2] - mark[2:]))
        cost = np.linalg.norm(gap, axis=1) + 0.25 * np.linalg.norm(boxes[:, :2] - under_mark, axis=1)
        cost += 2 * farthest * _overlap(boxes, marks) + 4 * farthest * (boxes[:, 3] > bottom)
        cost[_overlap(boxes, np.reshape([each.box for each in captions], (-1, 4)))] = np.inf
        box = boxes[cost.argmin()]
        anchor = outline[np.linalg.norm(outline - outline.clip(box[:2], box[2:]), axis=1).argmin()]
        captions.append(Caption(tuple(box.tolist()), tuple(anchor.tolist())))
    return captions


def _overlap(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether each box shares more than an edge with any of the others."""
    shared = np.minimum(boxes[:, None, 2:], others[:, 2:]) - np.maximum(boxes[:, None, :2], others[:, :2])
    return (shared > 1e-6).all(2).any(1)
