"""What the trainer needs for the pectoral network: whole views, a loss and a validation figure."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from dicomnode.errors import UserError
from dicomnode.imaging.resampling import resize
from dicomnode.inference.fixed_input import FixedInput
from dicomnode.inference.predictor import Predictor
from dicomnode.training.data import augmentation
from dicomnode.training.data.examples import Example
from dicomnode.training.fitting import losses
from dicomnode.training.fitting.recipes import Recipe


class PectoralTask:
    figure_name = "Dice"

    def __init__(self, recipe: Recipe, train: list[Example], val: list[Example]) -> None:
        if not train:
            raise UserError("the train split has no image with a pectoral_mask")
        assert recipe.input_size
        self.recipe = recipe
        self.input = FixedInput(recipe.input_size, recipe.chest_wall_zoom)
        self.size = self.input.even_size
        self.val = val
        self.pairs = [
            (resize(each.breast.pixels, self.size), resize(each.muscle, self.size) / 255)
            for each in train
            if each.muscle is not None
        ]

    def batches(self, rng: np.random.Generator) -> Iterator[tuple[float, np.ndarray]]:
        order = rng.permutation(len(self.pairs) * self.recipe.repeats) % len(self.pairs)
        [(samples, _)] = self.recipe.batches
        for start in range(0, len(order), samples):
            indices = order.take(range(start, start + samples), mode="wrap")
            yield min((start + samples) / len(order), 1), np.stack([self._view(rng, *self.pairs[i]) for i in indices])

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        logits, muscle = F.interpolate(logits, size=self.input.size, mode="bilinear")[:, 0], targets[:, 0]
        loss = losses.logistic(logits, muscle, self.recipe.negative_weight)
        if self.recipe.loss == "overlap":
            loss = 2 * loss + losses.soft_dice(logits, muscle, muscle.sum((1, 2)) > 10)
        return loss

    def prepare_epoch(self, epoch: int, predictor: Predictor) -> None:
        """Every epoch draws from the same views."""

    def validate(self, predictor: Predictor) -> float:
        scores = []
        for example in self.val:
            assert example.muscle is not None
            found, truth = predictor.logits(example.breast.pixels)[0] > 0, example.muscle > 127
            scores.append((2 * (found & truth).sum() + 1) / (found.sum() + truth.sum() + 1))
        return float(np.mean(scores))

    def _view(self, rng: np.random.Generator, image: np.ndarray, muscle: np.ndarray) -> np.ndarray:
        settings = self.recipe.augmentation
        view = augmentation.random_view(rng, settings, np.divide(self.size[::-1], 2), self.size)
        # The box always starts at the chest wall and the top of the breast, so stay near that corner.
        if not settings.flips:
            view[:, 2] -= np.maximum(view @ (0, 0, 1), 0) * rng.uniform(0.7, 1.2)
        image, muscle = (augmentation.warp(each, view, self.size, outside=None) for each in (image, muscle))
        image = augmentation.vary_appearance(rng, image) if settings.appearance else image
        return np.stack([self.input.magnified(each) for each in (image, muscle)])
