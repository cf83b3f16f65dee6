"""A view as a plain picture for training, with no header and nothing from outside the breast."""

import os
from pathlib import Path

import cv2
import numpy as np

from dicomnode.analyses.calcifications.analysis import COARSEST_MM
from dicomnode.findings import Spacing
from dicomnode.imaging.outlines import fill_outline
from dicomnode.reading.dicom_view import DicomView
from dicomnode.reading.mammogram import read_mammogram

_MARGIN_MM = 4.0  # holds the skin and the nipple


def write_training_picture(view: DicomView, path: Path) -> Spacing:
    """A 16-bit PNG, upright and reduced as for the networks. Lettering beside the breast may be a name, so it goes."""
    assert view.path
    mammogram = read_mammogram(view.path, COARSEST_MM, view.geometry.stored_spacing)
    pixels = np.rint(mammogram.pixels * 0xFFFF).astype(np.uint16)
    outside = 1 - fill_outline(view.anatomy.breast, pixels.shape, mammogram.spacing)
    is_far = cv2.distanceTransform(outside, cv2.DIST_L2, 3) > _MARGIN_MM / min(mammogram.spacing)
    if is_far.any():
        pixels[is_far] = np.median(pixels[is_far])
    with path.open("wb") as file:
        file.write(cv2.imencode(".png", pixels)[1].tobytes())
        file.flush()
        os.fsync(file.fileno())
    return mammogram.spacing
