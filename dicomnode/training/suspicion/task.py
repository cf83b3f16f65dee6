"""What the trainer needs for the suspicion network: close-ups of masses that are known to be malignant or benign."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from dicomnode.analyses.masses.suspicion import FRAMING, opinions
from dicomnode.errors import UserError
from dicomnode.inference.predictor import Predictor
from dicomnode.inference.settings import Scoring
from dicomnode.training.data import augmentation
from dicomnode.training.data.cases import Case
from dicomnode.training.data.cuttings import Cutting, cut_lesions, fine_breast
from dicomnode.training.data.examples import as_served
from dicomnode.training.fitting.recipes import Recipe
from dicomnode.training.fitting.task import TrainingTask, drawn_in_batches
from dicomnode.training.metrics.estimates import area_under_roc
from dicomnode.training.metrics.reliability import FEWEST_FOR_A_FIT, fit_log_odds


class SuspicionTask(TrainingTask):
    figure_name = "AUC"

    @staticmethod
    def examples(cases: list[Case], recipe: Recipe) -> list[Cutting]:
        """A source with only one kind of mass is left out, or the network would learn the source."""
        known = [case for case in cases if case.finding == "lesion" and case.malignant_labels is not None]
        by_source: dict[str, list[Cutting]] = defaultdict(list)
        for image in as_served(known, recipe.preprocessing):
            fine = fine_breast(image, recipe.preprocessing.spacing_mm)
            by_source[image.case.source] += cut_lesions(image, fine, FRAMING)
        return [each for own in by_source.values() if len(set(map(_is_malignant, own))) == 2 for each in own]

    def __init__(self, recipe: Recipe, train: list[Cutting], val: list[Cutting]) -> None:
        if not train:
            raise UserError("no source of the train split has both malignant and benign lesions in lesions.csv")
        self.recipe, self.train, self.val = recipe, train, val

    def batches(self, rng: np.random.Generator) -> Iterator[tuple[float, np.ndarray]]:
        for done, indices in drawn_in_batches(rng, len(self.train), self.recipe.batches[0][0]):
            yield done, np.stack([self._patch(rng, self.train[index]) for index in indices])

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(logits.mean((1, 2, 3)), 0.05 + 0.9 * targets[:, 0, 0, 0])

    def validate(self, predictor: Predictor) -> float:
        return area_under_roc(*self._val_opinions(predictor))

    def scoring(self, predictor: Predictor) -> Scoring:
        heights, is_malignant = self._val_opinions(predictor)
        if min(is_malignant.sum(), (~is_malignant).sum()) < FEWEST_FOR_A_FIT:
            return predictor.settings.scoring
        slope, offset = fit_log_odds(heights, is_malignant)
        return Scoring(slope=slope, offset=offset) if slope > 0 else predictor.settings.scoring

    def _val_opinions(self, predictor: Predictor) -> tuple[np.ndarray, np.ndarray]:
        heights = [opinions(each.seen(each.view)[None], predictor)[0] for each in self.val]
        return np.array(heights), np.array(list(map(_is_malignant, self.val)), bool)

    def _patch(self, rng: np.random.Generator, cutting: Cutting) -> np.ndarray:
        view = augmentation.varied_close_up(rng, self.recipe.augmentation, cutting.view)
        image = augmentation.vary_appearance(rng, cutting.seen(view))
        return np.stack([image, np.full_like(image, _is_malignant(cutting))])


def _is_malignant(cutting: Cutting) -> bool:
    return bool(cutting.lesion and cutting.lesion.malignant)
