"""Which candidates in the CC and MLO views of a breast are the same lesion."""

import math
from collections.abc import Iterable
from typing import Protocol, TypeVar

import numpy as np
from scipy.optimize import linear_sum_assignment

from dicomnode.findings import Candidate, Findings

# Compression moves a lesion, but roughly keeps its distance from the nipple and its size.
_DISTANCE_TOLERANCE_MM = 22.0
_SIZE_TOLERANCE = math.log(2.2)
_MLO_CHEST_WALL_DEGREES = 18.0


class Projection(Protocol):
    @property
    def laterality(self) -> str | None: ...
    @property
    def view(self) -> str: ...


P = TypeVar("P", bound=Projection)


def can_be_paired(image: Projection) -> bool:
    return bool(image.laterality) and image.view in ("CC", "MLO")


def other_view(image: Projection, exam: Iterable[P]) -> P | None:
    """The first MLO view of a CC view's breast, or the reverse."""
    same_breast = (each for each in exam if each.laterality == image.laterality and can_be_paired(each))
    return next((each for each in same_breast if {each.view, image.view} == {"CC", "MLO"}), None)


def nipple(findings: Findings, is_mlo: bool) -> np.ndarray:
    """The middle of the part of the skin line that is farthest from the chest wall."""
    angle = math.radians(_MLO_CHEST_WALL_DEGREES * is_mlo)
    outward = np.array([math.cos(angle) * (1 if findings.chest_wall_on_left else -1), math.sin(angle)])
    corners = np.array(findings.breast)
    skin = np.linspace(corners, np.roll(corners, 1, axis=0), 8).reshape(-1, 2)
    depth = skin @ outward
    return skin[depth > depth.max() - 1.5].mean(axis=0)


def mismatch(cc: Findings, mlo: Findings) -> np.ndarray:
    """For each CC and MLO candidate: 0 for a perfect match, and 1 at the limit of what is paired."""
    in_cc, in_mlo = _features(cc.candidates, nipple(cc, False)), _features(mlo.candidates, nipple(mlo, True))
    return np.linalg.norm(in_cc[:, None] - in_mlo[None], axis=2)


def pair(cc: Findings, mlo: Findings) -> list[tuple[int, int]]:
    """Indices of candidates. Each is in one pair at most, and certain ones are served first."""
    certainties = np.outer([each.certainty for each in cc.candidates], [each.certainty for each in mlo.candidates])
    worth = np.maximum(1 - mismatch(cc, mlo) ** 2, 0) * certainties
    return [(int(i), int(j)) for i, j in zip(*linear_sum_assignment(worth, maximize=True), strict=True) if worth[i, j]]


def _features(candidates: list[Candidate], nipple_at: np.ndarray) -> np.ndarray:
    features = [
        (math.dist(each.centre, nipple_at) / _DISTANCE_TOLERANCE_MM, math.log(each.area_mm2 + 1) / 2 / _SIZE_TOLERANCE)
        for each in candidates
    ]
    return np.reshape(features, (-1, 2))
