"""The nipple's base, on the skin line: a guess from the breast's shape, and a network's look around that guess."""

import math

import cv2
import numpy as np
from scipy.special import softmax

from dicomnode.findings import Outline, Point
from dicomnode.imaging.close_ups import SIDE, Framing, close_up, to_image_mm
from dicomnode.imaging.preprocessing import Breast
from dicomnode.inference.predictor import Predictor

_FRAMING = Framing(diameters=0, least_mm=140.0, most_mm=140.0)
_MLO_CHEST_WALL_DEGREES = 18.0
_PEAK_RADIUS = 6  # pixels of the close-up


def guess_nipple(skin_line: Outline, chest_wall_on_left: bool, is_mlo: bool) -> Point:
    """The middle of the part of the skin line that is farthest from the chest wall."""
    angle = math.radians(_MLO_CHEST_WALL_DEGREES if is_mlo else 0)
    outward = np.array([math.cos(angle) * (1 if chest_wall_on_left else -1), math.sin(angle)])
    corners = np.array(skin_line)
    skin = np.linspace(corners, np.roll(corners, 1, axis=0), 8).reshape(-1, 2)
    depth = skin @ outward
    x, y = skin[depth > depth.max() - 1.5].mean(axis=0).tolist()
    return x, y


def nipple_view(breast: Breast, guess: Point, is_mlo: bool) -> np.ndarray:
    """Turned so that every view's breast points to the right: labels of MLO views then teach CC views too."""
    turn = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), _MLO_CHEST_WALL_DEGREES * is_mlo, 1)
    return turn @ np.vstack([_FRAMING.view(breast, guess, 0), (0, 0, 1)])


def find_nipple(breast: Breast, guess: Point, is_mlo: bool, predictor: Predictor) -> Point:
    view = nipple_view(breast, guess, is_mlo)
    likelihood = softmax(predictor.logits_of_batch(close_up(breast.pixels, view)[None])[0, 0])
    points = np.indices(likelihood.shape)[::-1].reshape(2, -1).T + 0.5
    peak = points[cv2.GaussianBlur(likelihood, (0, 0), _PEAK_RADIUS / 3).argmax()]
    weights = likelihood.ravel() * (np.linalg.norm(points - peak, axis=1) <= _PEAK_RADIUS)
    return to_image_mm(np.average(points, axis=0, weights=weights)[None], view, breast)[0]
