"""What the trainer needs for the pectoral network: whole views, a loss and a validation figure."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from dicomnode.analyses.anatomy.muscle import find_muscle
from dicomnode.errors import UserError
from dicomnode.imaging import outlines
from dicomnode.imaging.resampling import resize
from dicomnode.inference.fixed_input import FixedInput
from dicomnode.inference.predictor import Predictor
from dicomnode.training.data import augmentation
from dicomnode.training.data.cases import Case
from dicomnode.training.data.examples import Example, prepare, source_repeats
from dicomnode.training.fitting import losses
from dicomnode.training.fitting.recipes import Recipe
from dicomnode.training.fitting.task import TrainingTask, drawn_in_batches

_FIRST_SELF_TAUGHT = 0.6  # of the run: before that, the network's own labels are too poor
_MOST_DOUBT = 0.25  # the area that is neither clearly muscle nor clearly not, over the muscle's


class PectoralTask(TrainingTask):
    figure_name = "Dice"

    @staticmethod
    def examples(cases: list[Case], recipe: Recipe) -> list[Example]:
        usable = [
            case
            for case in cases
            if case.pectoral_mask or (recipe.self_training and (case.split, case.view) == ("train", "MLO"))
        ]
        return prepare(usable, recipe.preprocessing)

    def __init__(self, recipe: Recipe, train: list[Example], val: list[Example]) -> None:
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
        if not self.pairs:
            raise UserError("the train split has no image with a pectoral_mask")
        self.unlabelled = [each for each in train if each.muscle is None]
        self.self_labelled: list[tuple[np.ndarray, np.ndarray]] = []

    def batches(self, rng: np.random.Generator) -> Iterator[tuple[float, np.ndarray]]:
        pairs = self.pairs * self.recipe.repeats
        pairs += [self.self_labelled[index] for index in rng.permutation(len(self.self_labelled))[: len(pairs) // 2]]
        for done, indices in drawn_in_batches(rng, len(pairs), self.recipe.batches[0][0]):
            yield done, np.stack([self._view(rng, *pairs[index]) for index in indices])

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        logits, muscle = F.interpolate(logits, size=self.input.size, mode="bilinear")[:, 0], targets[:, 0]
        loss = losses.logistic(logits, muscle, self.recipe.negative_weight)
        if self.recipe.loss == "overlap":
            loss = 2 * loss + losses.soft_dice(logits, muscle, muscle.sum((1, 2)) > 10)
        return loss

    def prepare_epoch(self, epoch: int, predictor: Predictor) -> None:
        """The averaged network labels the other views once. If it did so again and again, its labels would drift."""
        if self.self_labelled or epoch < _FIRST_SELF_TAUGHT * self.recipe.epochs:
            return
        repeats = source_repeats(self.unlabelled)
        for example in self.unlabelled:
            breast = example.breast
            logits = predictor.logits(breast.pixels)
            if polygon := find_muscle(logits, breast):
                muscle = outlines.fill(np.array(list(map(breast.from_image_mm, polygon))), breast.mask.shape)
                if np.count_nonzero((np.abs(logits[0]) < 2) & (breast.mask > 0)) < _MOST_DOUBT * muscle.sum():
                    pair = resize(breast.pixels, self.size), resize(muscle, self.size)
                    self.self_labelled += [pair] * repeats[example.case.source]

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
