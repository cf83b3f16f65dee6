"""From images to a network's maps on the same grid, whichever engine runs it."""

from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from dicomnode.imaging.preprocessing import air_value
from dicomnode.inference.fixed_input import FixedInput
from dicomnode.inference.settings import ModelSettings


class Engine(Protocol):
    name: str
    size_multiple: int

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        """Both arrays are float32, of samples, channels, rows and columns."""


@dataclass(frozen=True)
class Predictor:
    engine: Engine
    settings: ModelSettings

    def logits(self, breast: np.ndarray) -> np.ndarray:
        if not self.settings.input_size:
            return self.logits_of_batch(breast[None])[0]
        fixed = FixedInput(self.settings.input_size, self.settings.chest_wall_zoom)
        return np.array(
            [fixed.restored(each, breast.shape) for each in self.logits_of_batch(fixed.of(breast)[None])[0]]
        )

    def logits_of_batch(self, images: np.ndarray) -> np.ndarray:
        (_, rows, columns), multiple = images.shape, self.engine.size_multiple
        size = (columns + -columns % multiple, rows + -rows % multiple)
        maps = self.coarse_logits(images)
        return np.array([[cv2.resize(each, size)[:rows, :columns] for each in sample] for sample in maps])

    def coarse_logits(self, images: np.ndarray) -> np.ndarray:
        """At the network's own stride, and with any padding still at the bottom and the right."""
        (_, rows, columns), multiple = images.shape, self.engine.size_multiple
        padding = ((0, 0), (0, -rows % multiple), (0, -columns % multiple))
        batch = np.pad(images, padding, constant_values=air_value(self.settings.preprocessing))[:, None]
        maps = self.engine(batch)
        if self.settings.flip_average:
            maps = (maps + self.engine(batch[..., ::-1, ::-1].copy())[..., ::-1, ::-1]) / 2
        if not np.isfinite(maps).all():
            raise FloatingPointError("the network's output is not finite")
        return maps
