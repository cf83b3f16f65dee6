"""How many sound and altered images the pixel check refuses: python -m tests.imaging.measure_check TABLE"""

import sys
from pathlib import Path

import numpy as np

from dicomnode.errors import NotAnalysable
from dicomnode.imaging.preprocessing import Preprocessing, crop_breast, preprocess
from dicomnode.imaging.resampling import resample
from dicomnode.training.data.cases import read_cases
from dicomnode.training.data.labelled_image import load
from tests.imaging.alterations import FAULTS, VARIETY, altered

MM = 0.25
IMAGES_FROM_A_SOURCE = {"inbreast": 50, "cesm": 25, "cbis": 25}


def cause(pixels, spacing=(MM, MM), searched_at_mm=0.4):
    try:
        preprocess(pixels, spacing, Preprocessing(spacing_mm=searched_at_mm, band_references=(0.1,) * 5))
    except NotAnalysable as error:
        return str(error)
    return None


def with_chest_wall_at_left_edge(image):
    pixels = resample(image.pixels, image.spacing, MM)[0]
    pixels = pixels[:, :: -1 if crop_breast(image.pixels, image.spacing, 0.4).mirrored else 1] / 255
    return pixels[:, np.argmax((pixels > 0.08).sum(axis=0) * MM > 15) + 2 :].clip(0, 1)


def main(table):
    cases, rng, sound = read_cases(table), np.random.default_rng(0), []
    print(f"as they are: {sum(bool(cause(image.pixels, image.spacing)) for image in map(load, cases))} of {len(cases)}")
    for source, count in IMAGES_FROM_A_SOURCE.items():
        own = [case for case in cases if (case.source, case.split) == (source, "train")]
        sound += [with_chest_wall_at_left_edge(load(own[index])) for index in rng.permutation(len(own))[:count]]
    for change in (*FAULTS, *VARIETY):
        refused = sum(bool(cause(altered(change, pixels, MM, rng.integers(2**32)))) for pixels in sound)
        print(f"{change.__name__}: {refused} of {len(sound)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
