"""From images to a network's maps on the same grid, whichever engine runs it."""

from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from dicomnode.imaging.preprocessing import air_value
from dicomnode.inference.fixed_input import FixedInput
from dicomnode.inference.settings import ModelSettings

SIZE_MULTIPLE = 32  # every engine gets the same padding, since more of it would change the maps near the edge


class Engine(Protocol):
    name: str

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
        _, rows, columns = images.shape
        size = (columns + -columns % SIZE_MULTIPLE, rows + -rows % SIZE_MULTIPLE)
        maps = self.coarse_logits(images)
        return np.array([[cv2.resize(each, size)[:rows, :columns] for each in sample] for sample in maps])

    def coarse_logits(self, images: np.ndarray) -> np.ndarray:
        """At the network's own stride, and with any padding still at the bottom and the right."""
        _, rows, columns = images.shape
        padding = ((0, 0), (0, -rows % SIZE_MULTIPLE), (0, -columns % SIZE_MULTIPLE))
        batch = np.pad(images, padding, constant_values=air_value(self.settings.preprocessing))[:, None]
        if self.settings.flip_average:
            upright, turned = np.split(self.engine(np.concatenate([batch, batch[..., ::-1, ::-1]])), 2)
            maps = (upright + turned[..., ::-1, ::-1]) / 2
        else:
            maps = self.engine(batch)
        if not np.isfinite(maps).all():
            raise FloatingPointError("the network's output is not finite")
        return maps
