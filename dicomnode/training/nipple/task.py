"""What the trainer needs for the nipple network: close-ups around the guess, and where the nipple lies in them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from dicomnode.analyses.analysis import DecodedImage
from dicomnode.analyses.anatomy.analysis import Anatomy
from dicomnode.analyses.anatomy.nipple import find_nipple, nipple_view
from dicomnode.errors import UserError
from dicomnode.findings import Point
from dicomnode.imaging.close_ups import SIDE, close_up
from dicomnode.imaging.preprocessing import Breast
from dicomnode.inference.predictor import Predictor
from dicomnode.training.data import augmentation
from dicomnode.training.data.cases import Case
from dicomnode.training.data.examples import as_served
from dicomnode.training.data.labelled_image import naming_the_row
from dicomnode.training.fitting.recipes import Recipe
from dicomnode.training.fitting.task import TrainingTask, drawn_in_batches

_BUMP_SIGMA = 2.0  # pixels
_WRONG_MM = 15.0  # a larger error counts for no more, or one image would choose the epoch


@dataclass(frozen=True)
class Front:
    breast: Breast
    is_mlo: bool
    guess: Point
    nipple: Point


class NippleTask(TrainingTask):
    figure_name = "negative error in mm"

    @staticmethod
    def examples(cases: list[Case], recipe: Recipe) -> list[Front]:
        fronts = []
        for image in as_served([case for case in cases if case.nipple_row is not None], recipe.preprocessing):
            with naming_the_row(image.case):
                breast = DecodedImage(image.pixels, image.spacing, image.is_mlo).breast(recipe.preprocessing)
            assert image.nipple
            fronts.append(Front(breast, image.is_mlo, Anatomy.by_shape(breast).nipple_in(image.is_mlo), image.nipple))
        return fronts

    def __init__(self, recipe: Recipe, train: list[Front], val: list[Front]) -> None:
        if not train:
            raise UserError("the train split has no row with a nipple_row and a nipple_column")
        self.recipe, self.train, self.val = recipe, train * recipe.repeats, val

    def batches(self, rng: np.random.Generator) -> Iterator[tuple[float, np.ndarray]]:
        for done, indices in drawn_in_batches(rng, len(self.train), self.recipe.batches[0][0]):
            yield done, np.stack([self._patch(rng, self.train[index]) for index in indices])

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(F.interpolate(logits, size=SIDE, mode="bilinear").flatten(1), targets.flatten(1))

    def validate(self, predictor: Predictor) -> float:
        found = [find_nipple(each.breast, each.guess, each.is_mlo, predictor) for each in self.val]
        errors = [math.dist(own, each.nipple) for own, each in zip(found, self.val, strict=True)]
        return -float(np.minimum(errors, _WRONG_MM).mean())

    def _patch(self, rng: np.random.Generator, front: Front) -> np.ndarray:
        view = nipple_view(front.breast, front.guess, front.is_mlo)
        view = augmentation.varied_close_up(rng, self.recipe.augmentation, view)
        if rng.random() < 0.5:
            view[1] = (0, 0, SIDE - 1) - view[1]
        landing = view @ (*np.subtract(front.breast.from_image_mm(front.nipple), 0.5), 1)
        across, down = (np.exp(-0.5 * ((np.arange(SIDE) - at) / _BUMP_SIGMA) ** 2).round(5) for at in landing)
        image = augmentation.vary_appearance(rng, close_up(front.breast.pixels, view))
        return np.stack([image, np.outer(down, across) / (2 * np.pi * _BUMP_SIGMA**2)], dtype=np.float32)
