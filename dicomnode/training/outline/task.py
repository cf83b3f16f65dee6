"""What the trainer needs for the outline network. Its first map learns tight outlines, and its second loose ones."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit
from torch import Tensor
from torch.nn import functional as F

from dicomnode.analyses.masses.outlining import FRAMING
from dicomnode.errors import UserError
from dicomnode.imaging.close_ups import SIDE, close_up, levelled, middle_region
from dicomnode.inference.predictor import Predictor
from dicomnode.training.data import augmentation
from dicomnode.training.data.cases import Case
from dicomnode.training.data.cuttings import Cutting, cut_lesions, cut_tissue, fine_breast
from dicomnode.training.data.examples import as_served
from dicomnode.training.fitting import losses
from dicomnode.training.fitting.recipes import Recipe
from dicomnode.training.fitting.task import TrainingTask
from dicomnode.training.metrics.detections import dice
from dicomnode.training.outline.simulation import with_a_mass

_PLACES_IN_A_NORMAL = 12
_SHRUNK_SHARE = 0.25  # so that large masses also teach small ones


class OutlineTask(TrainingTask):
    figure_name = "Dice"

    @staticmethod
    def examples(cases: list[Case], recipe: Recipe) -> list[Cutting]:
        """Every outlined lesion, and some normal tissue of the sources whose outlines are tight."""
        cases = [
            case
            for case in cases
            if (case.finding, case.lesion_label) == ("lesion", "outline")
            or ((case.finding, case.split) == ("none", "train") and recipe.is_tight(case.source))
        ]
        cuttings, rng = [], np.random.default_rng(0)
        for image in as_served(cases, recipe.preprocessing):
            cuttings += cut_lesions(image, fine := fine_breast(image, recipe.preprocessing.spacing_mm), FRAMING)
            if image.case.finding == "none":
                for centre in fine.to_image_mm(rng.choice(np.argwhere(fine.mask), _PLACES_IN_A_NORMAL)[:, ::-1]):
                    cuttings.append(cut_tissue(image.case, fine, FRAMING, centre, 1.1 * rng.uniform(5, 20)))
        return cuttings

    def __init__(self, recipe: Recipe, train: list[Cutting], val: list[Cutting]) -> None:
        self.recipe = recipe
        self.val = [each for each in val if recipe.is_tight(each.case.source)]
        self.normals = [each for each in train if not each.lesion]
        self.tight, self.loose = (
            [each for each in train if each.lesion and recipe.is_tight(each.case.source) == is_tight]
            for is_tight in (True, False)
        )
        if not self.tight:
            raise UserError("the train split has no outlined lesion in a source whose outlines are tight")

    def batches(self, rng: np.random.Generator) -> Iterator[tuple[float, np.ndarray]]:
        """Tight, loose and simulated outlines have equal shares, however few the tight ones are."""
        [(samples, _)], kinds = self.recipe.batches, list(filter(None, (self.tight, self.loose, self.normals)))
        steps = -(-(len(self.tight) + len(self.loose)) * len(kinds) // samples)
        for step in range(1, steps + 1):
            pools = (kinds[index % len(kinds)] for index in range(samples))
            yield step / steps, np.stack([self._patch(rng, pool[rng.integers(len(pool))]) for pool in pools])

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        lesion, is_tight = targets.unbind(1)
        tight, loose = F.interpolate(logits, size=SIDE, mode="bilinear").unbind(1)
        own = tight * is_tight + loose * (1 - is_tight)
        return 2 * losses.logistic(own, lesion, 1.0) + losses.soft_dice(own, lesion, lesion.sum((1, 2)) > 0)

    def validate(self, predictor: Predictor) -> float:
        scores = []
        for each in self.val:
            inside = expit(predictor.logits_of_batch(each.seen(each.view)[None])[0, 0])
            found = middle_region(inside * close_up(each.tissue, each.view, 0))
            scores.append(dice(found, each.lesion_in(each.view) > 0.5))
        return float(np.mean(scores))

    def _patch(self, rng: np.random.Generator, cutting: Cutting) -> np.ndarray:
        """The close-up, then its targets: the lesion's mask, and whether that is tight."""
        view = augmentation.varied_close_up(rng, self.recipe.augmentation, cutting.view)
        if rng.random() < _SHRUNK_SHARE:
            shrink = rng.uniform(0.5, 1)
            view = shrink * view + [0, 0, (1 - shrink) * SIDE / 2]
        image, lesion = cutting.seen(view), cutting.lesion_in(view)
        if not lesion.any():
            (image, lesion), tissue = with_a_mass(rng, image), close_up(cutting.tissue, view, 0)
            image, lesion = levelled(image, tissue), lesion * tissue
        flag = np.full_like(lesion, self.recipe.is_tight(cutting.case.source))
        return np.stack([augmentation.vary_appearance(rng, image), lesion, flag], dtype=np.float32)
