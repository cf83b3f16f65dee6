"""From the pectoral network's map to the muscle's outline."""

import cv2
import numpy as np

from dicomnode.findings import Outline
from dicomnode.imaging import outlines
from dicomnode.imaging.preprocessing import Breast

_SMALLEST_MUSCLE_MM2 = 25.0


def find_muscle(logits: np.ndarray, breast: Breast) -> Outline | None:
    polygon = outlines.trace(np.where(breast.mask, logits[0], np.minimum(logits[0], -np.abs(logits[0]))), 0.0)
    if polygon is None:
        return None
    outline = breast.to_image_mm(polygon)
    return outline if cv2.contourArea(np.array(outline, np.float32)) >= _SMALLEST_MUSCLE_MM2 else None
