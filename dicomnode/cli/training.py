"""Training models."""

import importlib.util
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dicomnode.cli.common import Device, Models, say
from dicomnode.errors import UserError
from dicomnode.tuning import tune_environment

if TYPE_CHECKING:
    from dicomnode.training.data.cases import Case


class Network(StrEnum):
    lesion = "lesion"
    outline = "outline"
    suspicion = "suspicion"
    calcifications = "calcifications"
    pectoral = "pectoral"
    nipple = "nipple"
    density = "density"


class RecipeName(StrEnum):
    default = "default"
    paper = "paper"


DATA = typer.Option(help="A CSV table of images and masks: see docs/training.md.")


def train(
    network: Network,
    data: Annotated[Path, DATA],
    out: Annotated[Path, typer.Option(help="The model folder. Run again to resume.")] = Path("runs/model"),
    recipe: RecipeName = RecipeName.default,
    fine_tune: Annotated[bool, typer.Option("--fine-tune", help="Start from the shipped model, or --models.")] = False,
    models: Models = None,
    epochs: Annotated[int | None, typer.Option(min=1)] = None,
    width: Annotated[int | None, typer.Option(min=1, help="Filters in the first block of a paper's U-Net.")] = None,
    folds: Annotated[int | None, typer.Option(min=1, help="Cross-validate the pectoral network by patient.")] = None,
    tight_from: Annotated[
        list[str] | None, typer.Option(help="For outlines: a source whose masks are tight. By default, all are.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    device: Device = "auto",
) -> None:
    """Fit a network on the train split, and choose its epoch and thresholds on val."""
    cases = read_table(data)

    from dicomnode.analyses.model_set import read_models
    from dicomnode.training import runs
    from dicomnode.training.fitting.recipes import RECIPES, for_fine_tuning, with_epochs

    if (width and recipe != "paper") or (fine_tune and recipe == "paper") or (models and not fine_tune):
        raise UserError("--width goes with --recipe paper, --fine-tune with the default, and --models with --fine-tune")
    if folds and network != "pectoral":
        raise UserError("--folds is for the pectoral network")
    if tight_from and network != "outline":
        raise UserError("--tight-from is for the outline network")
    if (network.value, recipe.value) not in RECIPES:
        raise UserError(f"the {network} network has only the default recipe")
    chosen = replace(RECIPES[network.value, recipe.value], tight_sources=tuple(sorted(tight_from or ())))
    chosen = for_fine_tuning(chosen) if fine_tune else chosen
    architecture = chosen.architecture.model_copy(update={"width": width or chosen.architecture.width})
    chosen = replace(
        with_epochs(chosen, epochs) if epochs else chosen, folds=folds or chosen.folds, architecture=architecture
    )
    runs.train(chosen, cases, out, device, read_models(models)[1] if fine_tune else None, seed)
    say(f'To use it, set models = "{out.resolve()}" in [analysis], or pass --models.')


def require_train_extra() -> None:
    if not all(map(importlib.util.find_spec, ("huggingface_hub", "matplotlib", "sklearn"))):
        raise UserError("this command needs the train extra: in a checkout, pip install '.[train]'")


def read_table(path: Path) -> list["Case"]:
    require_train_extra()
    tune_environment()

    from dicomnode.training.data.cases import read_cases

    return read_cases(path)
