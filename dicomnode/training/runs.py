"""A whole training run: from a table and a recipe to a model folder."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from dicomnode.detection.inference import choose_device, load_network
from dicomnode.detection.model_files import ModelFiles
from dicomnode.detection.settings import ModelSettings, Scoring
from dicomnode.detection.unet import UNet
from dicomnode.errors import UserError
from dicomnode.training.calibration import calibrate_model
from dicomnode.training.cross_validation import cross_validate
from dicomnode.training.examples import fit_band_references, prepare
from dicomnode.training.lesion_task import LesionTask
from dicomnode.training.pectoral_task import PectoralTask
from dicomnode.training.pretrained import load_imagenet_weights
from dicomnode.training.recipes import Augmentation, Recipe
from dicomnode.training.table import Case
from dicomnode.training.trainer import Trainer

_INITIAL_LOGIT = -4.0  # most pixels are background


def train(
    recipe: Recipe, cases: list[Case], out: Path, device: str = "auto", start: ModelFiles | None = None, seed: int = 0
) -> None:
    """Fit on `train`, and choose the epoch and thresholds on `val`."""
    if recipe.task == "lesion" and not any(case.split == "val" and case.finding != "unsure" for case in cases):
        raise UserError('the thresholds are set on rows whose split is "val", and the table has none')
    fit_to = partial(_fit, recipe, device=choose_device(device), start=start, seed=seed)
    if recipe.folds > 1:
        print(cross_validate(fit_to, cases, recipe.folds, out, device, seed))
    fit_to(cases, out)
    if recipe.task == "lesion":
        calibrate_model(cases, out, out, device)


def _fit(
    recipe: Recipe, cases: list[Case], out: Path, device: torch.device, start: ModelFiles | None, seed: int
) -> None:
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    if not (fitted := [case for case in cases if case.split == "train"]):
        raise UserError('the table has no row whose split is "train"')
    settings = start.settings if start else _new_settings(recipe, fitted)
    if start and settings.architecture.encoder == "plain":
        raise UserError("only models of the default recipes can be fine-tuned")
    recipe = replace(recipe, preprocessing=settings.preprocessing, input_size=settings.input_size)
    network = load_network(start) if start else _new_network(settings)
    if settings.architecture.encoder != "plain":
        # The first two layers find edges as they are, and are the dearest to train.
        network.get_submodule("encoder.0")[:2].requires_grad_(False)  # type: ignore[index]

    usable = [case for case in cases if (case.finding != "unsure" if recipe.task == "lesion" else case.pectoral_mask)]
    train_examples, val_examples = (
        prepare([case for case in usable if case.split == split], settings.preprocessing, recipe.malignant_only)
        for split in ("train", "val")
    )
    make_task = LesionTask if recipe.task == "lesion" else PectoralTask
    val_task = None
    if recipe.schedule == "plateau":
        if not any(len(example.lesion_spots) for example in val_examples):
            raise UserError("this recipe follows the validation loss, so the val split needs malignant lesions")
        val_task = make_task(replace(recipe, augmentation=Augmentation()), val_examples, [])
    Trainer(make_task(recipe, train_examples, val_examples), network, settings, device, out, seed).run(val_task)


def _new_settings(recipe: Recipe, cases: list[Case]) -> ModelSettings:
    references = fit_band_references(cases, recipe.preprocessing.spacing_mm)
    return ModelSettings(
        task=recipe.task,
        architecture=recipe.architecture,
        preprocessing=recipe.preprocessing.model_copy(update={"band_references": references}),
        input_size=recipe.input_size,
        flip_average=recipe.flip_average,
        scoring=Scoring(muscle_penalty=recipe.muscle_penalty),
    )


def _new_network(settings: ModelSettings) -> UNet:
    network = UNet(settings.architecture)
    if settings.architecture.encoder != "plain":
        load_imagenet_weights(network.encoder)
        assert network.head.bias is not None
        torch.nn.init.constant_(network.head.bias, _INITIAL_LOGIT)
    return network
