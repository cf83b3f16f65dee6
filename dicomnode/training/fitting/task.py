"""What the trainer needs to know of a network's job."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from dicomnode.inference.predictor import Predictor
from dicomnode.inference.settings import Scoring
from dicomnode.training.data.cases import Case
from dicomnode.training.fitting.recipes import Recipe


class TrainingTask(ABC):
    """Built from a recipe, the examples of the train split, and those of val."""

    recipe: Recipe
    val: Sequence[Any]
    figure_name: str

    @staticmethod
    @abstractmethod
    def examples(cases: list[Case], recipe: Recipe) -> list[Any]:
        """From those of one split's rows that it can use."""

    @abstractmethod
    def batches(self, rng: np.random.Generator) -> Iterator[tuple[float, np.ndarray]]:
        """Yields the part of the epoch that is done, and a batch whose channels are the image and its targets."""

    @abstractmethod
    def loss(self, logits: Tensor, targets: Tensor) -> Tensor: ...

    @abstractmethod
    def validate(self, predictor: Predictor) -> float:
        """Higher is better."""

    def prepare_epoch(self, epoch: int, predictor: Predictor) -> None:  # noqa: B027 (few tasks need it)
        """With the network as it is so far."""

    def scoring(self, predictor: Predictor) -> Scoring:
        """What is stored with this network's weights. A task may fit it on val."""
        return predictor.settings.scoring


def drawn_in_batches(rng: np.random.Generator, count: int, samples: int) -> Iterator[tuple[float, np.ndarray]]:
    """Each index once, in random order, with the part that is done. The last batch is filled from the first."""
    order = rng.permutation(count)
    for start in range(0, count, samples):
        yield min((start + samples) / count, 1), order.take(range(start, start + samples), mode="wrap")
