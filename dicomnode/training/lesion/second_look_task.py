"""What the trainer needs for the second look: close-ups of the first network's candidates."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from rich.progress import track
from scipy.special import expit
from torch import Tensor
from torch.nn import functional as F

from dicomnode.analyses.masses import second_look
from dicomnode.analyses.masses.candidates import find_candidates
from dicomnode.analyses.masses.second_look import FRAMING
from dicomnode.errors import UserError
from dicomnode.findings import Finding
from dicomnode.imaging.close_ups import SIDE, close_up
from dicomnode.inference.predictor import Predictor
from dicomnode.training.data import augmentation
from dicomnode.training.data.examples import Example, source_repeats
from dicomnode.training.fitting import losses
from dicomnode.training.fitting.recipes import Recipe
from dicomnode.training.fitting.task import TrainingTask
from dicomnode.training.lesion.task import LesionTask, detection_of
from dicomnode.training.metrics import froc

_MINING_ROUNDS = 16  # each epoch judges this part of the false candidates anew
_HARDEST = 0.4  # false candidates above this are often unlabelled lesions, so they count for no more


@dataclass(frozen=True)
class Place:
    example: Example
    view: np.ndarray
    is_lesion: bool


class SecondLookTask(TrainingTask):
    figure_name = "mean sensitivity"
    examples = staticmethod(LesionTask.examples)

    def __init__(self, recipe: Recipe, train: list[Example], val: list[Example], first: Predictor) -> None:
        self.recipe, self.val, self.first = recipe, val, first
        self.share = first.settings.scoring.second_look_share
        self.positives: list[Place] = []
        self.negatives: list[Place] = []
        repeats, heights = source_repeats(train), []
        for example in track(train, "Finding candidates", transient=True):
            candidates = find_candidates(first.logits(example.breast.pixels), example.breast, 0.5)
            detection = detection_of(example, candidates)
            for lesion in detection.lesions:
                view = FRAMING.view(example.breast, lesion.centre, lesion.diameter_mm)
                if hit := detection.best_hit(lesion):
                    view = (view + FRAMING.view_of(example.breast, hit)) / 2
                self.positives += [Place(example, view, True)] * repeats[example.case.source]
            for mark in detection.false_marks:
                if not _is_on_a_lesion(example, mark):
                    self.negatives.append(Place(example, FRAMING.view_of(example.breast, mark), False))
                    heights.append(mark.certainty)
        if not self.negatives:  # the first network may know a few train images by heart
            self.negatives = [_anywhere(example) for example in train if example.case.finding == "none"]
            heights = [_HARDEST] * len(self.negatives)
        if not self.negatives:
            raise UserError('the train split gives no false candidate to learn from: add rows whose finding is "none"')
        self.first_heights, self.own_heights = np.array(heights), np.array(heights)
        self.repeats = np.array([repeats[place.example.case.source] for place in self.negatives])

    def batches(self, rng: np.random.Generator) -> Iterator[tuple[float, np.ndarray]]:
        """An epoch shows every lesion and as many false candidates, the convincing ones more often."""
        [(samples, _)] = self.recipe.batches
        order, half = rng.permutation(len(self.positives)), samples // 2
        hardness = self.repeats * np.minimum([self.first_heights, self.own_heights], _HARDEST).sum(axis=0)
        for start in range(0, len(order), half):
            places = [self.positives[index] for index in order.take(range(start, start + half), mode="wrap")]
            places += [self.negatives[index] for index in rng.choice(len(hardness), half, p=hardness / hardness.sum())]
            yield min((start + half) / len(order), 1), np.stack([self._patch(rng, place) for place in places])

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        pooled = F.adaptive_avg_pool2d(targets, (logits.shape[-2], logits.shape[-1]))
        lesion, ignored, is_lesion, is_outline = pooled.unbind(1)
        verdicts, logits = second_look.verdicts(logits), losses.silenced(logits, (ignored * (lesion == 0))[:, None])
        is_lesion, outlined = is_lesion[:, 0, 0], (is_lesion * is_outline)[:, 0, 0]
        edges = F.binary_cross_entropy_with_logits(logits[:, 0], lesion, weight=outlined[:, None, None])
        return (
            F.binary_cross_entropy_with_logits(verdicts, 0.02 + 0.96 * is_lesion)
            + losses.logistic(logits[:, 1], lesion, 1.0)
            + 2 * edges
            + losses.soft_dice(logits[:, 0], lesion, outlined)
        )

    def prepare_epoch(self, epoch: int, predictor: Predictor) -> None:
        if epoch < 2:
            return
        indices = np.arange(epoch % _MINING_ROUNDS, len(self.negatives), _MINING_ROUNDS)
        for start in range(0, len(indices), 16):
            part = indices[start : start + 16]
            images = [close_up(self.negatives[i].example.breast.pixels, self.negatives[i].view) for i in part]
            self.own_heights[part] = expit(second_look.verdicts(predictor.logits_of_batch(np.stack(images))) - 1)

    def validate(self, predictor: Predictor) -> float:
        detections = []
        for example in self.val:
            logits = self.first.logits(example.breast.pixels)
            marks = find_candidates(logits, example.breast, 0.5)
            marks = second_look.look_again(marks, logits[0], example.breast, predictor, self.share)
            detections.append(detection_of(example, marks))
        return froc.pooled_sensitivity(detections)

    def _patch(self, rng: np.random.Generator, place: Place) -> np.ndarray:
        """The close-up, then its targets: the lesions, the ignored, the verdict, and whether there are outlines."""
        size, view = (SIDE, SIDE), augmentation.varied_close_up(rng, self.recipe.augmentation, place.view)
        image = augmentation.vary_appearance(rng, close_up(place.example.breast.pixels, view))
        lesion = augmentation.warp(place.example.lesion_mask, view, size) / np.float32(255)
        ignored = augmentation.warp(place.example.ignored_mask, view, size) > 127
        flags = [np.full(size, flag) for flag in (place.is_lesion, place.example.case.lesion_label == "outline")]
        return np.stack([image, lesion, ignored, *flags], dtype=np.float32)


def _anywhere(example: Example) -> Place:
    [middle] = example.breast.to_image_mm(np.argwhere(example.breast.mask).mean(axis=0)[None, ::-1])
    return Place(example, FRAMING.view(example.breast, middle, 0), False)


def _is_on_a_lesion(example: Example, mark: Finding) -> bool:
    x, y = example.breast.from_image_mm(mark.centre)
    return bool(example.lesion_mask[int(y) : int(y) + 1, int(x) : int(x) + 1].any())
