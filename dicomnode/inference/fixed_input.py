"""A breast's box as an input of fixed size. Its columns can be denser at the chest wall, for thin muscles."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from dicomnode.imaging.resampling import resize


@dataclass(frozen=True)
class FixedInput:
    size: tuple[int, int]
    zoom: float

    @property
    def even_size(self) -> tuple[int, int]:
        """Of the step between, whose columns are still evenly spaced."""
        return self.size[0], round(self.size[1] * math.sqrt(self.zoom))

    def of(self, pixels: np.ndarray) -> np.ndarray:
        return self.magnified(resize(pixels, self.even_size))

    def magnified(self, even: np.ndarray) -> np.ndarray:
        return _at_columns(even, self._sources())

    def restored(self, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        places = np.interp(_middles(shape[1]), self._sources(), _middles(self.size[1]))
        return cv2.resize(_at_columns(values, places), shape[::-1])

    def _sources(self) -> np.ndarray:
        """Where each of the input's columns lies in the box, from 0 to 1."""
        across = _middles(self.size[1])
        return across / self.zoom + (1 - 1 / self.zoom) * across**2


def _middles(count: int) -> np.ndarray:
    return (np.arange(count) + 0.5) / count


def _at_columns(pixels: np.ndarray, places: np.ndarray) -> np.ndarray:
    x, y = np.array(np.meshgrid(places * pixels.shape[1] - 0.5, np.arange(len(pixels))), np.float32)
    return cv2.remap(pixels, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
