"""What the trainer needs for the outline network. Its first map learns tight outlines, and its second loose ones."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from torch import Tensor
from torch.nn import functional as F

from dicomnode.analyses.analysis import DecodedImage
from dicomnode.analyses.masses.close_ups import SIDE, close_up, middle_region
from dicomnode.analyses.masses.outlining import FRAMING, levelled
from dicomnode.errors import UserError
from dicomnode.findings import Point
from dicomnode.imaging.preprocessing import Breast, Preprocessing
from dicomnode.inference.predictor import Predictor
from dicomnode.training.data import augmentation
from dicomnode.training.data.labelled_image import LabelledImage, naming_the_row
from dicomnode.training.fitting import losses
from dicomnode.training.fitting.recipes import Recipe
from dicomnode.training.metrics.detections import dice
from dicomnode.training.outline.simulation import with_a_mass

_PLACES_IN_A_NORMAL = 12
_SHRUNK_SHARE = 0.25  # so that large masses also teach small ones


@dataclass(frozen=True)
class Place:
    """A cutting from a breast that leaves its close-up room to turn and shrink."""

    pixels: np.ndarray
    tissue: np.ndarray
    lesion: np.ndarray  # 0 to 255
    view: np.ndarray
    is_tight: bool

    def seen(self, view: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        pixels, tissue, lesion = (close_up(each, view, 0) for each in (self.pixels, self.tissue, self.lesion))
        return levelled(pixels, tissue), tissue, lesion / np.float32(255)


def places_in(images: Iterable[LabelledImage], recipe: Recipe) -> list[Place]:
    """Every outlined lesion, and some normal tissue of the sources whose outlines are tight."""
    places, rng = [], np.random.default_rng(0)
    for image in images:
        decoded, is_tight = DecodedImage(image.pixels, image.spacing, image.is_mlo), recipe.is_tight(image.case.source)
        with naming_the_row(image.case):
            fine = decoded.refined(Preprocessing().spacing_mm, recipe.preprocessing.spacing_mm)
        for lesion in image.lesions():
            mask = fine.crop(image.mask_of(lesion).astype(np.uint8) * 255)
            if (mask & fine.mask).any():
                places.append(_cut(fine, mask, lesion.centre, lesion.diameter_mm, is_tight))
        if image.case.finding == "none":
            for centre in fine.to_image_mm(rng.choice(np.argwhere(fine.mask), _PLACES_IN_A_NORMAL)[:, ::-1]):
                places.append(_cut(fine, np.zeros_like(fine.mask), centre, rng.uniform(5, 20), is_tight))
    return places


def _cut(fine: Breast, lesion: np.ndarray, centre: Point, diameter_mm: float, is_tight: bool) -> Place:
    view = FRAMING.view(fine, centre, 1.1 * diameter_mm)  # the search's outlines are a little loose
    middle, reach = np.array(fine.from_image_mm(centre)), 1.5 * SIDE / view[0, 0]
    (left, top), (right, bottom) = (each.clip(0).astype(int) for each in (middle - reach, middle + reach))
    view[:, 2] += view[0, 0] * np.array([left, top])
    pixels, tissue, lesion = (each[top:bottom, left:right].copy() for each in (fine.pixels, fine.mask, lesion))
    return Place(pixels, tissue, lesion, view, is_tight)


class OutlineTask:
    figure_name = "Dice"

    def __init__(self, recipe: Recipe, train: list[Place], val: list[Place]) -> None:
        self.recipe = recipe
        self.val = [place for place in val if place.is_tight and place.lesion.any()]
        self.normals = [place for place in train if not place.lesion.any()]
        self.tight, self.loose = (
            [place for place in train if place.lesion.any() and place.is_tight == is_tight]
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

    def prepare_epoch(self, epoch: int, predictor: Predictor) -> None:
        """Every epoch draws from the same places."""

    def validate(self, predictor: Predictor) -> float:
        scores = []
        for image, tissue, lesion in (place.seen(place.view) for place in self.val):
            inside = expit(predictor.logits_of_batch(image[None])[0, 0]) * tissue
            scores.append(dice(middle_region(inside), lesion > 0.5))
        return float(np.mean(scores))

    def _patch(self, rng: np.random.Generator, place: Place) -> np.ndarray:
        """The close-up, then its targets: the lesion's mask, and whether that is tight."""
        change = augmentation.random_view(rng, self.recipe.augmentation, np.full(2, SIDE / 2), (SIDE, SIDE))
        if rng.random() < _SHRUNK_SHARE:
            shrink = rng.uniform(0.5, 1)
            change = shrink * change + [0, 0, (1 - shrink) * SIDE / 2]
        image, tissue, lesion = place.seen(change @ np.vstack([place.view, (0, 0, 1)]))
        if not lesion.any():
            image, lesion = with_a_mass(rng, image)
            image, lesion = levelled(image, tissue), lesion * tissue
        flag = np.full_like(lesion, place.is_tight)
        return np.stack([augmentation.vary_appearance(rng, image), lesion, flag], dtype=np.float32)
