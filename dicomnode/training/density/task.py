"""What the trainer needs for the density network: whole views, and their exams' compositions as numbers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from dicomnode.analyses.density import overview, raw_level
from dicomnode.errors import UserError
from dicomnode.imaging.energy_bands import LOWEST
from dicomnode.inference.predictor import Predictor
from dicomnode.inference.settings import Scoring
from dicomnode.training.data import augmentation
from dicomnode.training.data.cases import Case
from dicomnode.training.data.examples import prepare, source_repeats
from dicomnode.training.fitting.recipes import Recipe
from dicomnode.training.fitting.task import TrainingTask, drawn_in_batches
from dicomnode.training.metrics.reliability import FEWEST_FOR_A_FIT


@dataclass(frozen=True)
class Overview:
    case: Case
    pixels: np.ndarray


class DensityTask(TrainingTask):
    figure_name = "correlation"

    @staticmethod
    def examples(cases: list[Case], recipe: Recipe) -> list[Overview]:
        assert recipe.input_size
        examples = prepare([case for case in cases if case.density], recipe.preprocessing)
        return [Overview(each.case, overview(each.breast, recipe.input_size)) for each in examples]

    def __init__(self, recipe: Recipe, train: list[Overview], val: list[Overview]) -> None:
        if not train:
            raise UserError("the train split has no row with a density")
        repeats = source_repeats(train)
        self.recipe, self.val = recipe, val
        self.train = [each for each in train for _ in range(repeats[each.case.source])]

    def batches(self, rng: np.random.Generator) -> Iterator[tuple[float, np.ndarray]]:
        for done, indices in drawn_in_batches(rng, len(self.train), self.recipe.batches[0][0]):
            yield done, np.stack([self._view(rng, self.train[index]) for index in indices])

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return F.smooth_l1_loss(logits.mean((1, 2, 3)), targets[:, 0, 0, 0] - 1.5, beta=0.7)

    def validate(self, predictor: Predictor) -> float:
        found, stated = self._val_levels(predictor)
        return float(np.corrcoef(found, stated)[0, 1]) if stated.std() else np.nan

    def scoring(self, predictor: Predictor) -> Scoring:
        """A regression shuns the ends of the scale, so its levels are spread as widely as those of the readers."""
        found, stated = self._val_levels(predictor)
        if len(found) < FEWEST_FOR_A_FIT or not stated.std():
            return predictor.settings.scoring
        slope = stated.std() / found.std()
        return Scoring(slope=round(slope, 4), offset=round(stated.mean() - slope * found.mean(), 4))

    def _val_levels(self, predictor: Predictor) -> tuple[np.ndarray, np.ndarray]:
        found = [raw_level(each.pixels, predictor) for each in self.val]
        return np.array(found), np.array([each.case.density_level for each in self.val])

    def _view(self, rng: np.random.Generator, example: Overview) -> np.ndarray:
        rows, columns = example.pixels.shape
        view = augmentation.random_view(rng, self.recipe.augmentation, np.array([columns, rows]) / 2, (rows, columns))
        image = augmentation.vary_appearance(rng, augmentation.warp(example.pixels, view, (rows, columns), LOWEST))
        return np.stack([image, np.full_like(image, example.case.density_level)])
