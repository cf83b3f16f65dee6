"""Between an image as stored and the upright image that is analysed and shown."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from pydicom import Dataset

from dicomnode.findings import Spacing
from dicomnode.reading.attributes import terms
from dicomnode.reading.spacing import pixel_spacing
from dicomnode.reading.views import laterality


@dataclass(frozen=True)
class Geometry:
    """Upright is as radiologists hang it: head or outer side up, a right breast's chest wall on the right."""

    stored_shape: tuple[int, int]
    stored_spacing: Spacing
    transposed: bool = False
    flipped_down: bool = False  # the flips follow the transposition
    flipped_across: bool = False

    @classmethod
    def of(cls, header: Dataset) -> "Geometry":
        shape, spacing = (int(header.Rows), int(header.Columns)), pixel_spacing(header)
        directions = terms(header, "PatientOrientation")
        runs_to_nipple_or_back = [direction[:1] in ("A", "P") for direction in directions]
        if sorted(runs_to_nipple_or_back) != [False, True]:
            return cls(shape, spacing)
        transposed = runs_to_nipple_or_back[1]
        across, down = directions[::-1] if transposed else directions
        side = laterality(header)
        flipped_down = "H" in down or (bool(side) and "F" not in down and down[:1] == side)
        return cls(shape, spacing, transposed, flipped_down, (across[0] == "A") == (side == "R"))

    def upright(self, stored: np.ndarray) -> np.ndarray:
        turned = stored.T if self.transposed else stored
        return np.ascontiguousarray(turned[:: -1 if self.flipped_down else 1, :: -1 if self.flipped_across else 1])

    def upright_spacing(self, stored: Spacing) -> Spacing:
        return (stored[1], stored[0]) if self.transposed else stored

    def upright_size_mm(self) -> tuple[float, float]:
        """Width and height."""
        down, across = np.multiply(self.stored_shape, self.stored_spacing).tolist()
        return (down, across) if self.transposed else (across, down)

    def to_stored(self, points_mm: ArrayLike) -> np.ndarray:
        """Upright (x, y) in mm to stored (column, row), counted from the first pixel's top-left corner."""
        size = np.array(self.stored_shape if self.transposed else self.stored_shape[::-1])
        points = np.reshape(points_mm, (-1, 2)) / self.upright_spacing(self.stored_spacing)[::-1]
        points = np.where((self.flipped_across, self.flipped_down), size - points, points).clip(0, size)
        return np.ascontiguousarray(points[:, ::-1] if self.transposed else points)

    def to_upright(self, stored_points: np.ndarray) -> np.ndarray:
        """The way back from `to_stored`."""
        points = stored_points * self.stored_spacing[::-1]
        points = points[:, ::-1] if self.transposed else points
        return np.where((self.flipped_across, self.flipped_down), self.upright_size_mm() - points, points)
