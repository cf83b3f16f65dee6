"""What the trainer needs for the lesion network: patches, a loss and a validation figure."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor
from torch.nn import functional as F

from dicomnode.analyses.masses.candidates import MOST_CANDIDATES, find_candidates, find_peaks
from dicomnode.errors import UserError
from dicomnode.findings import Finding
from dicomnode.imaging.preprocessing import air_value
from dicomnode.inference.predictor import Predictor
from dicomnode.training.data import augmentation
from dicomnode.training.data.cases import Case
from dicomnode.training.data.examples import Example, prepare, source_repeats
from dicomnode.training.fitting import losses
from dicomnode.training.fitting.recipes import Recipe
from dicomnode.training.fitting.task import TrainingTask
from dicomnode.training.metrics import froc

_MINING_ROUNDS = 12  # each round searches this part of the images for false peaks
_MINED_SHARE = 0.65  # of the negative patches
_TEXTURE_SHARE = 0.3
_BUMP_SIGMA_MM = (2.4, 5.0)


class LesionTask(TrainingTask):
    figure_name = "mean sensitivity"

    @staticmethod
    def examples(cases: list[Case], recipe: Recipe) -> list[Example]:
        usable = [
            case for case in cases if case.finding != "unsure" or (case.split == "train" and case.teaches_lesions)
        ]
        return prepare(usable, recipe.preprocessing, recipe.malignant_only)

    def __init__(self, recipe: Recipe, train: list[Example], val: list[Example]) -> None:
        self.recipe = recipe
        self.val = val
        self.normals = [example for example in train if example.case.finding == "none"]
        self.backgrounds = self.normals if recipe.negatives == "normals" else train
        if not any(len(example.lesion_spots) for example in train):
            kind = "lesions marked malignant in lesions.csv" if recipe.malignant_only else "lesions"
            raise UserError(f"the train split has no {kind}")
        if not self.backgrounds:
            raise UserError('this recipe needs train images whose finding is "none"')
        repeats = {source: each if recipe.negatives == "mined" else 1 for source, each in source_repeats(train).items()}
        self.positives = [
            (example, spot[:2])
            for example in train
            for spot in example.lesion_spots
            # The many regions of one advanced cancer must not outweigh the single masses of other images.
            for _ in range(math.ceil(repeats[example.case.source] / len(example.lesion_spots)))
        ]
        self.background_weights = np.array([float(repeats[example.case.source]) for example in self.backgrounds])
        self.false_peaks: dict[int, list[tuple[int, int, float]]] = {}

    def batches(self, rng: np.random.Generator) -> Iterator[tuple[float, np.ndarray]]:
        """An epoch shows every positive and as many negatives."""
        order, done = rng.permutation(len(self.positives)), 0
        mined = [(index, *peak) for index, peaks in self.false_peaks.items() for peak in peaks]
        hardness = np.array([self.background_weights[index] * min(height, 0.5) ** 1.5 for index, _, _, height in mined])
        while done < len(order):
            samples, side = self.recipe.batches[rng.integers(len(self.recipe.batches))]
            places = [self.positives[index] for index in order.take(range(done, done + samples // 2), mode="wrap")]
            for _ in range(samples // 2):
                if mined and rng.random() < _MINED_SHARE:
                    index, row, column, _ = mined[rng.choice(len(mined), p=hardness / hardness.sum())]
                    places.append((self.backgrounds[index], np.array([column, row])))
                else:
                    index = rng.choice(len(self.backgrounds), p=self.background_weights / self.background_weights.sum())
                    places.append((self.backgrounds[index], _point_in_breast(rng, self.backgrounds[index])))
            done += samples // 2
            yield min(done / len(order), 1), np.stack([self._patch(rng, each, at, side) for each, at in places])

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        pooled = F.adaptive_avg_pool2d(targets, (logits.shape[-2], logits.shape[-1]))
        lesion, bumps, is_outline, ignored = pooled.unbind(1)
        ignored = ignored * (lesion == 0)
        logits, bumps = losses.silenced(logits, ignored[:, None]), bumps * (ignored == 0)
        if self.recipe.loss == "logistic":
            return losses.logistic(logits[:, 0], lesion, self.recipe.negative_weight)
        # An enclosing circle says where a lesion is, but not where its edge is.
        outline_logits = torch.where(lesion * (1 - is_outline) > 0, 30.0 * (2 * lesion - 1).sign(), logits[:, 0])
        lesion_edges = torch.where(is_outline > 0, lesion, (lesion > 0.5).float())
        has_outline = (lesion * is_outline).sum((1, 2)) > 2
        return (
            6 * losses.logistic(outline_logits, lesion_edges, 0.4)
            + losses.soft_dice(logits[:, 0], lesion, has_outline)
            + losses.centres(logits[:, 1], bumps, lesion)
        )

    def prepare_epoch(self, epoch: int, predictor: Predictor) -> None:
        """Search some of the images for false peaks, which then serve as negatives."""
        if self.recipe.negatives != "mined" or epoch < 2:
            return
        rounds = _MINING_ROUNDS if len(self.false_peaks) == len(self.backgrounds) else 3
        for index in range(epoch % rounds, len(self.backgrounds), rounds):
            example = self.backgrounds[index]
            spots = example.lesion_spots
            clearance = np.maximum(spots[:, 2] * 0.75, froc.HIT_RADIUS_MM / example.breast.spacing[0])
            peaks = find_peaks(expit(predictor.logits(example.breast.pixels)[-1]), example.breast)
            self.false_peaks[index] = [
                (row, column, height)
                for row, column, height in islice(peaks, MOST_CANDIDATES)
                if (np.hypot(spots[:, 0] - column, spots[:, 1] - row) > clearance).all()
                and not example.ignored_mask[row, column]
            ]

    def validate(self, predictor: Predictor) -> float:
        found = [find_candidates(predictor.logits(each.breast.pixels), each.breast, 0.5) for each in self.val]
        return froc.pooled_sensitivity(list(map(detection_of, self.val, found)))

    def _patch(self, rng: np.random.Generator, example: Example, centre: np.ndarray, side: int) -> np.ndarray:
        """The image, then its targets: the lesions, bumps at their centres, whether they are outlines, the ignored."""
        settings, size = self.recipe.augmentation, (side, side)
        air = air_value(self.recipe.preprocessing)
        view = augmentation.random_view(rng, settings, centre, size)
        image = augmentation.warp(example.breast.pixels, view, size, air)
        if settings.appearance:
            texture = None
            if self.normals and rng.random() < _TEXTURE_SHARE:
                normal = self.normals[rng.integers(len(self.normals))]
                other_view = augmentation.random_view(rng, settings, _point_in_breast(rng, normal), size)
                texture = augmentation.warp(normal.breast.pixels, other_view, size, air)
            image = augmentation.vary_appearance(rng, image, texture)
        lesion = augmentation.warp(example.lesion_mask, view, size) / np.float32(255)
        bumps, steps = np.zeros(size, np.float32), np.arange(side, dtype=np.float32)
        for x, y, diameter in example.lesion_spots:
            sigma = np.clip(diameter / 4.5, *np.divide(_BUMP_SIGMA_MM, self.recipe.preprocessing.spacing_mm))
            across, down = (np.exp(-0.5 * ((steps - at) / sigma) ** 2) for at in view @ (x, y, 1))
            bumps = np.maximum(bumps, np.outer(down, across))
        # Tails this small would be denormal numbers, which are slow.
        bumps[bumps < 1e-4] = 0
        is_outline = np.full(size, example.case.lesion_label == "outline")
        ignored = augmentation.warp(example.ignored_mask, view, size) > 127
        return np.stack([image, lesion, bumps, is_outline, ignored], dtype=np.float32)


def detection_of(example: Example, candidates: list[Finding]) -> froc.Detection:
    return froc.Detection(example.case, example.lesions, candidates, example.ignored_regions)


def _point_in_breast(rng: np.random.Generator, example: Example) -> np.ndarray:
    while True:
        row, column = rng.integers(example.breast.mask.shape)
        if example.breast.mask[row, column]:
            return np.array([column, row])
