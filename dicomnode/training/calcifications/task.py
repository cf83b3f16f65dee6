"""What the trainer needs for the calcification network: real tissue, with simulated clusters and a few real ones."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from torch import Tensor
from torch.nn import functional as F

from dicomnode.analyses.calcifications.analysis import COARSEST_MM
from dicomnode.analyses.calcifications.clusters import find_clusters
from dicomnode.analyses.calcifications.contrast import contrast, grain, inner_mask, usual_noise
from dicomnode.errors import UserError
from dicomnode.findings import Finding
from dicomnode.imaging.preprocessing import Breast
from dicomnode.inference.predictor import Predictor
from dicomnode.inference.speck_net import CLUSTER_STRIDE, SPECK_STRIDE
from dicomnode.training.calcifications import simulation
from dicomnode.training.data.cases import Case
from dicomnode.training.data.cuttings import fine_breast
from dicomnode.training.data.examples import as_served
from dicomnode.training.data.labelled_image import Lesion
from dicomnode.training.fitting import losses
from dicomnode.training.fitting.recipes import Recipe
from dicomnode.training.fitting.task import TrainingTask, drawn_in_batches
from dicomnode.training.metrics.froc import Detection, Froc

_STRENGTHS = (4.5, 26.0)  # the peak of a cluster's usual speck, over the noise
_REAL_SHARE, _SIMULATED_SHARE, _MINED_SHARE = 0.06, 0.42, 0.3
_LOOKS_LIKE_A_SPECK = 1.3  # in the network's input: such a pixel of real tissue may be one
_MINING_ROUNDS = 3
_VAL_CLUSTERS = 200


@dataclass(frozen=True)
class Tissue:
    case: Case
    breast: Breast  # its mask leaves out the rim
    noise: float
    clusters: list[Lesion]

    def clusters_found(self, predictor: Predictor) -> list[Finding]:
        return _search(
            predictor, replace(self.breast, pixels=contrast(self.breast.pixels, self.breast.mask, self.noise))
        )


class CalcificationTask(TrainingTask):
    figure_name = "mean sensitivity"

    @staticmethod
    def examples(cases: list[Case], recipe: Recipe) -> list[Tissue]:
        tissues = []
        for image in as_served(Case.for_clusters(cases), recipe.preprocessing):
            if max(image.spacing) <= COARSEST_MM:
                inner = inner_mask(fine := fine_breast(image, recipe.preprocessing.spacing_mm))
                noise = usual_noise(fine.pixels, inner)
                tissues.append(Tissue(image.case, replace(fine, mask=inner), noise, image.clusters()))
        return tissues

    def __init__(self, recipe: Recipe, train: list[Tissue], val: list[Tissue]) -> None:
        self.recipe, self.val = recipe, val if any(not each.clusters for each in val) else []
        self.samples, self.side = recipe.batches[0]
        self.backgrounds = [each for each in train if not each.clusters]
        if not self.backgrounds:
            raise UserError(f"the train split has no image of {COARSEST_MM} mm or finer that is free of clusters")
        self.real = [(each, box) for each in train for cluster in each.clusters for box in cluster.boxes]
        self.false_clusters: dict[int, list[Finding]] = {}

    def batches(self, rng: np.random.Generator) -> Iterator[tuple[float, np.ndarray]]:
        mined = [(self.backgrounds[index], each) for index, own in self.false_clusters.items() for each in own]
        hardness = np.array([min(each.certainty, 0.4) for _, each in mined])

        def patch(tissue: Tissue) -> np.ndarray:
            kind, centre = rng.random(), None
            if self.real and kind < _REAL_SHARE:
                return self._real_patch(rng, *self.real[rng.integers(len(self.real))])
            if mined and rng.random() < _MINED_SHARE:
                tissue, cluster = mined[rng.choice(len(mined), p=hardness / hardness.sum())]
                centre = np.array(tissue.breast.from_image_mm(cluster.centre))
            return self._simulated_patch(rng, tissue, centre, with_cluster=kind > 1 - _SIMULATED_SHARE)

        for done, indices in drawn_in_batches(rng, len(self.backgrounds) * self.recipe.repeats, self.samples):
            yield done, np.stack([patch(self.backgrounds[index % len(self.backgrounds)]) for index in indices])

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        specks, unknown = F.avg_pool2d(targets[:, :2], SPECK_STRIDE).unbind(1)
        bumps, cell = F.avg_pool2d(targets[:, 2], CLUSTER_STRIDE), CLUSTER_STRIDE // SPECK_STRIDE
        of_specks = losses.logistic(losses.silenced(logits[:, 0], unknown * (specks == 0)), specks, 0.3)
        return 100 * of_specks + losses.centres(logits[:, 1, ::cell, ::cell], bumps, bumps)

    def prepare_epoch(self, epoch: int, predictor: Predictor) -> None:
        """Search some of the images for false clusters, which then serve as negatives."""
        for index in range(epoch % _MINING_ROUNDS, len(self.backgrounds) if epoch >= 2 else 0, _MINING_ROUNDS):
            self.false_clusters[index] = self.backgrounds[index].clusters_found(predictor)

    def validate(self, predictor: Predictor) -> float:
        """Real clusters are too few to choose by, so simulated ones count as much."""
        curve = Froc([Detection(each.case, each.clusters, each.clusters_found(predictor)) for each in self.val])
        rng, normals = np.random.default_rng(0), [each for each in self.val if not each.clusters]
        patches = (
            self._simulated_patch(rng, normals[index % len(normals)], None, True) for index in range(_VAL_CLUSTERS)
        )
        breasts = (replace(normals[0].breast, pixels=each[0], mask=np.ones_like(each[0])) for each in patches)
        peaks = [max((found.certainty for found in _search(predictor, each)), default=0) for each in breasts]
        levels = map(curve.threshold, np.geomspace(0.025, 0.4, 9))
        shares = [(np.mean(np.greater(peaks, each)), curve.sensitivity_above(each)) for each in levels]
        return float(np.nanmean(np.array(shares, float)))

    def _real_patch(self, rng: np.random.Generator, tissue: Tissue, box: tuple[float, ...]) -> np.ndarray:
        corners = np.array([tissue.breast.from_image_mm((box[at], box[at + 1])) for at in (0, 2)])
        pixels, inner, origin = self._cut(rng, tissue, corners.mean(axis=0))
        bumps = np.zeros_like(pixels)
        for left, top, right, bottom in (each for cluster in tissue.clusters for each in cluster.boxes):
            corners = np.array([tissue.breast.from_image_mm(each) for each in ((left, top), (right, bottom))]) - origin
            bumps = np.maximum(bumps, self._bump(corners.mean(axis=0), np.ptp(corners, axis=0).max() / 4))
        return self._finish(rng, self._noisier(rng, pixels, tissue), inner, [0 * bumps, bumps > 0.02, bumps])

    def _simulated_patch(
        self, rng: np.random.Generator, tissue: Tissue, centre: np.ndarray | None, with_cluster: bool
    ) -> np.ndarray:
        pixels, inner, _ = self._cut(rng, tissue, _anywhere(rng, tissue.breast.mask) if centre is None else centre)
        side, mm = self.side, tissue.breast.spacing[0]
        unknown = contrast(pixels, inner, tissue.noise) > _LOOKS_LIKE_A_SPECK
        pixels = self._noisier(rng, pixels, tissue)
        noise = max(cv2.mean(grain(pixels), inner)[0], tissue.noise / 3)
        places, bumps = rng.uniform(0, side, (rng.choice([0, 0, 0, 1, 2, 3, 4, 6]), 2)), np.zeros_like(pixels)
        added, specks = simulation.specks(rng, side, places, rng.uniform(5, 30), mm)
        if with_cluster and inner.any():
            places = simulation.cluster_places(rng, _anywhere(rng, inner).clip(24, side - 24), mm)
            # A few faint specks cannot be told from noise, and would only teach the network to guess.
            weakest = _STRENGTHS[0] * max(1, (12 / len(places)) ** 0.35)
            strength = np.exp(rng.uniform(*np.log([weakest, _STRENGTHS[1]])))
            more, own = simulation.specks(rng, side, places, strength, mm)
            added, specks = added + more, np.maximum(specks, own)
            bumps = self._bump(places.mean(axis=0), places.std(axis=0).mean())
        if rng.random() < 0.2:
            benign = (simulation.coarse if rng.random() < 0.5 else simulation.vascular)(rng, side, mm)
            added, unknown = added + benign, unknown | (benign > 2)
        if rng.random() < 0.12:
            added += simulation.dead_pixels(rng, side)
        return self._finish(rng, pixels + np.float32(noise) * added, inner, [specks * inner, unknown, bumps])

    def _cut(self, rng: np.random.Generator, tissue: Tissue, centre: np.ndarray) -> tuple[np.ndarray, ...]:
        """Without interpolation, which would smooth the noise."""
        origin = np.rint(centre - rng.uniform(0.25, 0.75, 2) * self.side)
        view, size = np.column_stack([np.eye(2), -origin]), (self.side, self.side)
        pixels, inner = (
            cv2.warpAffine(each, view, size, flags=cv2.INTER_NEAREST)
            for each in (tissue.breast.pixels, tissue.breast.mask)
        )
        return pixels, inner, origin

    def _bump(self, centre: np.ndarray, spread: float) -> np.ndarray:
        sigma = max(spread, CLUSTER_STRIDE)
        across, down = (np.exp(-0.5 * ((np.arange(self.side) - at) / sigma) ** 2).round(3) for at in centre)
        return np.outer(down, across).astype(np.float32)

    def _noisier(self, rng: np.random.Generator, pixels: np.ndarray, tissue: Tissue) -> np.ndarray:
        if rng.random() < 0.5:
            return pixels
        noise = cv2.GaussianBlur(rng.standard_normal(pixels.shape, np.float32), (0, 0), rng.uniform(0.1, 0.7))
        return pixels + noise * np.float32(rng.uniform(0, 1.5) * tissue.noise / noise.std())

    def _finish(
        self, rng: np.random.Generator, pixels: np.ndarray, inner: np.ndarray, targets: list[np.ndarray]
    ) -> np.ndarray:
        """The input as another vendor might have processed it, then the specks, what may be specks, and the bumps."""
        if rng.random() < 0.6:
            sigma, gain = (
                (rng.uniform(0.3, 0.8), -1) if rng.random() < 0.5 else (rng.uniform(0.7, 5), rng.uniform(0, 2))
            )
            pixels = pixels + np.float32(gain) * (pixels - cv2.GaussianBlur(pixels, (0, 0), sigma))
        image = contrast(pixels, inner, usual_noise(pixels, inner) * rng.uniform(0.7, 1.4))
        patch = np.rot90(np.stack([image, *targets], dtype=np.float32), int(rng.integers(4)), axes=(1, 2))
        return patch[:, :: rng.choice([1, -1])]


def _search(predictor: Predictor, breast: Breast) -> list[Finding]:
    return find_clusters(predictor.coarse_logits(breast.pixels[None])[0], breast)


def _anywhere(rng: np.random.Generator, mask: np.ndarray) -> np.ndarray:
    while not mask[tuple(place := rng.integers(mask.shape))]:
        pass
    return place[::-1]
