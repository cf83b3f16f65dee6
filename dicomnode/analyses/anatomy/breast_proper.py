"""The breast without its skin, its nipple and the abdominal wall below it, where a blob is no lesion of the breast."""

import cv2
import numpy as np

from dicomnode.imaging.preprocessing import Breast

_SKIN_MM = 3.0
_NIPPLE_RADIUS_MM = 12.0  # no disc this large fits into a nipple, and any fits into a breast
_DEEPEST_FOLD = 0.3  # of the breast's depth
_SHORTEST_WALL_MM = 15.0
_BELOW_FOLD_MM = 8.0  # lesions do lie in the fold itself


def breast_proper(breast: Breast, is_mlo: bool) -> np.ndarray:
    """A mask on the breast's grid."""
    spacing_mm = breast.spacing[0]
    # Only the skin is an edge: a ragged chest wall and the image's top and bottom are not.
    solid = np.pad(np.maximum.accumulate(breast.mask[:, ::-1], axis=1)[:, ::-1], ((0, 0), (0, 1)))
    depth = _distance_mm(solid, spacing_mm)
    is_far_from_core = _distance_mm(depth < min(_NIPPLE_RADIUS_MM, depth.max() / 2), spacing_mm) > _NIPPLE_RADIUS_MM
    proper = breast.mask & ((depth > _SKIN_MM) & ~is_far_from_core)[:, :-1]
    if is_mlo and (fold := _inframammary_fold(breast.mask, spacing_mm)):
        proper[_abdominal_wall(breast.mask, fold + round(_BELOW_FOLD_MM / spacing_mm))] = 0
    return proper


def _distance_mm(region: np.ndarray, spacing_mm: float) -> np.ndarray:
    return cv2.distanceTransform(region.astype(np.uint8), cv2.DIST_L2, 5) * spacing_mm


def _inframammary_fold(mask: np.ndarray, spacing_mm: float) -> int | None:
    """The row below the breast from which only a strip goes on down the chest wall."""
    begun = np.maximum.accumulate(mask, axis=1)
    depths = np.minimum.accumulate(mask | (1 - begun), axis=1).sum(axis=1) * begun[:, -1]
    deepest = int(depths.argmax())
    narrow = np.flatnonzero(depths[deepest:] < _DEEPEST_FOLD * depths[deepest])
    if not narrow.size or (len(mask) - deepest - narrow[0]) * spacing_mm < _SHORTEST_WALL_MM:
        return None
    return deepest + int(narrow[0])


def _abdominal_wall(mask: np.ndarray, top: int) -> np.ndarray:
    """Below that row, what touches the chest wall. A breast may hang down in front of it."""
    below = mask.copy()
    below[:top] = 0
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(below)
    is_wall = boxes[:, cv2.CC_STAT_LEFT] + boxes[:, cv2.CC_STAT_WIDTH] < 1.5 * _DEEPEST_FOLD * mask.shape[1]
    return is_wall[labels] & (labels > 0)
