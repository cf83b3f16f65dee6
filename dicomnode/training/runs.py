"""A whole training run: from a table and a recipe to a model folder."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from dicomnode.errors import UserError
from dicomnode.inference.devices import choose_device
from dicomnode.inference.model_files import ModelFiles
from dicomnode.inference.predictor import Predictor
from dicomnode.inference.settings import ModelSettings
from dicomnode.inference.torch_engine import TorchEngine, load_network
from dicomnode.inference.unet import Network, UNet, new_network
from dicomnode.training.calcifications.task import CalcificationTask
from dicomnode.training.calibration import calibrated_after_training
from dicomnode.training.data.cases import Case
from dicomnode.training.data.examples import fit_band_references
from dicomnode.training.density.task import DensityTask
from dicomnode.training.fitting.pretrained import load_imagenet_weights
from dicomnode.training.fitting.recipes import Augmentation, Recipe, Task
from dicomnode.training.fitting.task import TrainingTask
from dicomnode.training.fitting.trainer import Trainer, training_precision
from dicomnode.training.lesion.second_look_task import SecondLookTask
from dicomnode.training.lesion.task import LesionTask
from dicomnode.training.nipple.task import NippleTask
from dicomnode.training.outline.task import OutlineTask
from dicomnode.training.pectoral.cross_validation import cross_validate
from dicomnode.training.pectoral.task import PectoralTask
from dicomnode.training.searches import CLUSTERS, MASSES
from dicomnode.training.suspicion.task import SuspicionTask
from dicomnode.training.workspace import Workspace

_INITIAL_LOGIT = -4.0  # most pixels are background
_TASKS: dict[Task, type[TrainingTask]] = {
    "lesion": LesionTask,
    "second-look": SecondLookTask,
    "outline": OutlineTask,
    "suspicion": SuspicionTask,
    "calcifications": CalcificationTask,
    "pectoral": PectoralTask,
    "nipple": NippleTask,
    "density": DensityTask,
}


def train(
    recipe: Recipe,
    cases: list[Case],
    out: Path,
    device: str = "auto",
    start: dict[str, ModelFiles] | None = None,
    seed: int = 0,
) -> None:
    """Fit on `train`, and choose the epoch and thresholds on `val`. With models to start from, fine-tune those."""
    search = next((each for each in (MASSES, CLUSTERS) if each.model == recipe.task), None)
    if search and not any(case.split == "val" for case in search.sure(cases)):
        raise UserError('the thresholds are set on rows whose split is "val", and the table has none')
    for source in set(recipe.tight_sources) - {case.source for case in cases}:
        raise UserError(f'the table has no row of source "{source}"')
    tasks = [each.task for each in (recipe, recipe.second_look) if each]
    start = {task: files for task, files in (start or {}).items() if task in tasks}
    fit = partial(_fit, device=torch.device(choose_device(device)), start=start, seed=seed)
    workspace = Workspace(out, recipe, cases, start.values(), seed)
    if workspace.is_finished():
        print(f"{out} holds the model of this run already.")
        return
    draft = workspace.open()
    if recipe.folds > 1:
        print(cross_validate(partial(fit, recipe), cases, recipe.folds, draft, device, seed))
    fit(recipe, cases, draft)
    first = ModelFiles.read(draft, recipe.task)
    if recipe.second_look and first.settings.scoring.second_look_share:
        print("The second network, which judges the first one's candidates:")
        fit(replace(recipe.second_look, preprocessing=first.settings.preprocessing), cases, draft)
    workspace.publish(calibrated_after_training(search, cases, draft, device) if search else [first])


def _fit(
    recipe: Recipe, cases: list[Case], out: Path, device: torch.device, start: dict[str, ModelFiles], seed: int
) -> None:
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    if not (fitted := [case for case in cases if case.split == "train"]):
        raise UserError('the table has no row whose split is "train"')
    earlier = start.get(recipe.task)
    settings = earlier.settings if earlier else _new_settings(recipe, fitted)
    if earlier and settings.architecture.encoder == "plain":
        raise UserError("only models of the default recipes can be fine-tuned")
    recipe = replace(
        recipe,
        preprocessing=settings.preprocessing,
        input_size=settings.input_size,
        chest_wall_zoom=settings.chest_wall_zoom,
    )
    network = load_network(earlier) if earlier else _new_network(settings)
    if settings.architecture.encoder == "efficientnet":
        # The first two layers find edges as they are, and are the dearest to train.
        network.get_submodule("encoder.0")[:2].requires_grad_(False)  # type: ignore[index]

    make_task: Callable[..., TrainingTask] = _TASKS[recipe.task]
    if recipe.task == "second-look":
        first = ModelFiles.read(out, "lesion")
        make_task = partial(
            make_task,
            first=Predictor(TorchEngine(load_network(first), device, training_precision(device)), first.settings),
        )
    train_examples, val_examples = (
        _TASKS[recipe.task].examples([case for case in cases if case.split == split], recipe)
        for split in ("train", "val")
    )
    val_task = None
    if recipe.schedule == "plateau":
        if not any(len(example.lesion_spots) for example in val_examples):
            raise UserError("this recipe follows the validation loss, so the val split needs malignant lesions")
        val_task = make_task(replace(recipe, augmentation=Augmentation()), val_examples, [])
    Trainer(make_task(recipe, train_examples, val_examples), network, settings, device, out, seed).run(val_task)


def _new_settings(recipe: Recipe, cases: list[Case]) -> ModelSettings:
    references = recipe.preprocessing.band_references
    if not references and recipe.normalises_bands:
        references = fit_band_references(cases, recipe.preprocessing.spacing_mm)
    return ModelSettings(
        task=recipe.task,
        architecture=recipe.architecture,
        preprocessing=recipe.preprocessing.model_copy(update={"band_references": references}),
        input_size=recipe.input_size,
        chest_wall_zoom=recipe.chest_wall_zoom,
        flip_average=recipe.flip_average,
        scoring=recipe.scoring,
    )


def _new_network(settings: ModelSettings) -> Network:
    network, encoder = new_network(settings.architecture), settings.architecture.encoder
    if isinstance(network, UNet) and encoder != "plain":
        load_imagenet_weights(network.encoder, encoder)
    for head in (layer for name, layer in network.named_children() if name in ("head", "specks")):
        if encoder in ("efficientnet", "specks"):
            torch.nn.init.constant_(head.get_parameter("bias"), _INITIAL_LOGIT)
        elif encoder == "convnext" and not settings.architecture.has_decoder:
            torch.nn.init.zeros_(head.get_parameter("weight"))  # a random one's gradients can wreck the encoder
    return network
