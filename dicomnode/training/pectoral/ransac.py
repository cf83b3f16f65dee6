"""The pectoral baseline: a parabola fitted by RANSAC to oblique edges."""

import cv2
import numpy as np
from sklearn.linear_model import RANSACRegressor

from dicomnode.findings import Outline, Spacing
from dicomnode.imaging import outlines
from dicomnode.imaging.preprocessing import crop_breast

# Chosen on the training split.
_SPACING_MM = 0.8
_BLUR_PIXELS = 1.5
_SEARCHED = (0.6, 0.8)  # of the breast's height and depth
_STRONGEST = 0.6  # of the edges
_ANGLE_DEGREES = (2, 55)  # between the muscle's edge and the chest wall
_TOLERANCE_PIXELS = 1.0
_LARGEST_BEND = 0.004


def find_muscle(pixels: np.ndarray, spacing: Spacing) -> Outline | None:
    breast = crop_breast(pixels, spacing, _SPACING_MM)
    smooth = cv2.GaussianBlur(breast.pixels, (0, 0), _BLUR_PIXELS)
    falls_down, falls_outward = np.negative(np.gradient(smooth))
    strength, angle = np.hypot(falls_down, falls_outward), np.degrees(np.arctan2(falls_down, falls_outward))
    rows, columns = np.meshgrid(*map(np.arange, smooth.shape), indexing="ij")
    height, depth = np.multiply(smooth.shape, _SEARCHED)
    is_edge = (
        (strength >= cv2.dilate(strength, np.ones((1, 3), np.uint8)))
        & (angle > _ANGLE_DEGREES[0])
        & (angle < _ANGLE_DEGREES[1])
        & (rows / height + columns / depth / 2 < 1)
        & (columns < depth)
        & (cv2.erode(breast.mask, np.ones((13, 13), np.uint8)) > 0)  # not the skin line
    )
    if is_edge.sum() < 30:
        return None
    is_edge &= strength >= np.quantile(strength[is_edge], 1 - _STRONGEST)

    def is_plausible(model: RANSACRegressor, *_: object) -> bool:
        slope, bend = model.coef_
        return bool(-1.5 < slope < 0.05 and abs(bend) < _LARGEST_BEND and model.intercept_ > 0)

    ransac = RANSACRegressor(
        residual_threshold=_TOLERANCE_PIXELS, is_model_valid=is_plausible, max_trials=400, random_state=0
    )
    try:
        ransac.fit(_powers(rows[is_edge]), columns[is_edge])
    except ValueError:  # no plausible curve
        return None
    edge = np.minimum.accumulate(ransac.predict(_powers(rows[:, 0])))
    polygon = outlines.trace((columns < edge[:, None]) & (breast.mask > 0), 0.5)
    return None if polygon is None else breast.to_image_mm(polygon)


def _powers(rows: np.ndarray) -> np.ndarray:
    return np.column_stack([rows, rows**2])
