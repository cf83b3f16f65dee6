"""Training, calibrating and evaluating models."""

import importlib.util
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dicomnode.cli.common import AsJson, Device, Models, print_json, say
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


class SplitName(StrEnum):
    train = "train"
    val = "val"
    test = "test"


Data = Annotated[Path, typer.Option(help="A CSV table of images and masks: see docs/training.md.")]
Source = Annotated[list[str] | None, typer.Option(help="Only rows of this source; repeat for more.")]


def train(
    network: Network,
    data: Data,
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
    cases = _read_table(data)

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


def calibrate(
    data: Data,
    out: Annotated[Path, typer.Option(help="The model folder to write. A model in it is the one calibrated.")],
    models: Models = None,
    normals_from: Annotated[
        list[str] | None, typer.Option(help="Set thresholds on this source's normals only.")
    ] = None,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Set the operating points on the val split's normal images and, if it has lesions too, fit certainty."""
    cases = _read_table(data)

    from dicomnode.training.calibration import calibrate_models

    scorings = calibrate_models(cases, models, out, device, normals_from)
    if as_json:
        print_json(scorings["lesion"].model_dump() | {name: each.model_dump() for name, each in scorings.items()})
        return
    for name, scoring in scorings.items():
        for point, threshold in scoring.thresholds.items():
            say(f"{name}, {point}: marks above a certainty of {threshold:.1%}")
    if "calcifications" not in scorings:
        say("The calcification thresholds stay as they are: no normal image is fine enough to set them.")


def evaluate(
    network: Network,
    data: Data,
    out: Annotated[Path, typer.Option(help="Gets the figures, a plot and galleries.")] = Path("runs/evaluation"),
    split: SplitName = SplitName.val,
    source: Source = None,
    models: Models = None,
    paper_candidates: Annotated[bool, typer.Option("--paper-candidates", help="Use the lesion paper's rule.")] = False,
    stress: Annotated[bool, typer.Option("--stress", help="Repeat as if on other devices.")] = False,
    fp32: Annotated[bool, typer.Option("--fp32", help="Use PyTorch in full precision, not the fast path.")] = False,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Measure a network through the node's own detection code."""
    cases = [case for case in _read_table(data) if case.split == split and (not source or case.source in source)]

    import torch

    from dicomnode.analyses.detector import Detector
    from dicomnode.training.calcifications import evaluation as of_calcifications
    from dicomnode.training.density import evaluation as of_density
    from dicomnode.training.lesion import evaluation as of_lesions
    from dicomnode.training.metrics.estimates import publish
    from dicomnode.training.nipple import evaluation as of_nipples
    from dicomnode.training.pectoral import evaluation as of_muscles
    from dicomnode.training.suspicion import evaluation as of_suspicion

    detector = Detector(models, device, torch.float32 if fp32 else None)
    out.mkdir(parents=True, exist_ok=True)
    match network:
        case Network.lesion | Network.outline:
            tables = of_lesions.evaluate(detector, cases, out, paper_candidates, stress)
        case Network.suspicion:
            tables = of_suspicion.evaluate(detector, cases)
        case Network.calcifications:
            tables = of_calcifications.evaluate(detector, cases, out, stress)
        case Network.pectoral:
            tables = of_muscles.evaluate(detector, cases, out)
        case Network.nipple:
            tables = of_nipples.evaluate(detector, cases, out)
        case Network.density:
            tables = of_density.evaluate(detector, cases)
    figures, markdown = publish(tables, out / network.value, model_version=detector.models.version, split=split.value)
    if as_json:
        print_json(figures)
    else:
        print(markdown)


def _read_table(path: Path) -> list["Case"]:
    if not all(map(importlib.util.find_spec, ("huggingface_hub", "matplotlib", "sklearn"))):
        raise UserError("this command needs the train extra: in a checkout, pip install '.[train]'")
    tune_environment()

    from dicomnode.training.data.cases import read_cases

    return read_cases(path)
