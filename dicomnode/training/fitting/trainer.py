"""The training loop, for every network and every recipe."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
import safetensors.torch
import torch
from rich import get_console
from rich.progress import Progress
from torch.optim.swa_utils import AveragedModel

from dicomnode.inference.model_files import ModelFiles
from dicomnode.inference.predictor import Predictor
from dicomnode.inference.settings import ModelSettings
from dicomnode.inference.torch_engine import TorchEngine
from dicomnode.inference.unet import Network
from dicomnode.training.fitting.recipes import Recipe
from dicomnode.training.fitting.task import TrainingTask

_WARM_UP = 0.02  # of the run
_VALIDATIONS = 8  # in a run whose schedule does not need one every epoch
_AVERAGE_SPAN = 0.06  # of the steps so far


class Trainer:
    """Writes the model with the best validation figure to `out`, and a checkpoint after every epoch."""

    def __init__(
        self, task: TrainingTask, network: Network, settings: ModelSettings, device: torch.device, out: Path, seed: int
    ) -> None:
        self.task, self.recipe, self.settings = task, task.recipe, settings
        self.device, self.out, self.seed = device, out, seed
        self.precision = training_precision(device)
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.average = AveragedModel(self.network, multi_avg_fn=_update_average, use_buffers=True)
        self.optimiser = _optimiser(self.recipe, self.network)
        self.plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(self.optimiser, factor=0.5, patience=4, threshold=0)
        self.history: list[dict[str, float]] = []
        self.checkpoint = out / f"{settings.task}-checkpoint.pt"

    def run(self, val_task: TrainingTask | None = None) -> None:
        """`val_task` draws validation batches, for the plateau schedule."""
        self.out.mkdir(parents=True, exist_ok=True)
        self._resume()
        with Progress(transient=True) as progress:
            bar = progress.add_task("Training", total=self.recipe.epochs)
            for epoch in range(len(self.history), self.recipe.epochs):
                torch.manual_seed(self.seed + epoch)
                self.task.prepare_epoch(epoch, self._predictor())
                losses = []
                for done, batch in self.task.batches(np.random.default_rng([self.seed, epoch])):
                    losses.append(self._step(batch, (epoch + done) / self.recipe.epochs))
                    progress.update(bar, completed=epoch + done)
                self._finish_epoch({"epoch": epoch + 1, "loss": float(np.mean(losses))}, val_task)

    def _step(self, batch: np.ndarray, progress: float) -> float:
        if self.recipe.schedule != "plateau":
            for group in self.optimiser.param_groups:
                group["lr"] = self.recipe.learning_rate * learning_rate_factor(self.recipe.schedule, progress)
        self.network.train()
        loss = self._loss(batch)
        self.optimiser.zero_grad()
        loss.backward()
        if self.recipe.optimiser == "adamw":
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), 3.0)
        self.optimiser.step()
        if self.recipe.average_weights:
            self.average.update_parameters(self.network)
        return loss.item()

    def _loss(self, batch: np.ndarray) -> torch.Tensor:
        tensor = torch.from_numpy(batch).to(self.device)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == torch.bfloat16):
            logits = self.network(tensor[:, :1].contiguous(memory_format=torch.channels_last))
        return self.task.loss(logits.float(), tensor[:, 1:])

    def _finish_epoch(self, record: dict[str, float], val_task: TrainingTask | None) -> None:
        if val_task:
            self.network.eval()
            with torch.no_grad():
                batches = val_task.batches(np.random.default_rng(self.seed))
                record["val loss"] = float(np.mean([self._loss(batch).item() for _, batch in batches]))
            self.plateau.step(record["val loss"])
        if (self.recipe.epochs - record["epoch"]) % math.ceil(self.recipe.epochs / _VALIDATIONS) == 0:
            name = f"val {self.task.figure_name}"
            record[name] = self.task.validate(self._predictor()) if self.task.val else math.nan
            if not any(earlier.get(name, -math.inf) > record[name] for earlier in self.history):
                self._write_model()
        self.history.append(record)
        get_console().print(", ".join(f"{name} {value:.4g}" for name, value in record.items()))
        state = {name: part.state_dict() for name, part in self._parts().items()}
        torch.save(state | {"history": self.history}, self.checkpoint.with_suffix(".new"))
        self.checkpoint.with_suffix(".new").replace(self.checkpoint)
        (self.out / f"{self.settings.task}-history.json").write_text(json.dumps(self.history, indent=1))

    def _resume(self) -> None:
        if not self.checkpoint.exists():
            return
        state = torch.load(self.checkpoint, map_location=self.device, weights_only=True)
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.history = state["history"]
        get_console().print(f"Resuming after epoch {len(self.history)}")

    def _parts(self) -> dict[str, torch.nn.Module | torch.optim.Optimizer | torch.optim.lr_scheduler.LRScheduler]:
        return {"network": self.network, "average": self.average, "optimiser": self.optimiser, "plateau": self.plateau}

    def _best_network(self) -> Network:
        return cast(Network, self.average.module) if self.recipe.average_weights else self.network

    def _predictor(self) -> Predictor:
        settings = self.settings.model_copy(update={"flip_average": False})
        return Predictor(TorchEngine(self._best_network(), self.device, self.precision), settings)

    def _write_model(self) -> None:
        # Running variances can pass the range of half precision, so only the kernels are halved.
        tensors = {
            name: (tensor.half() if tensor.ndim == 4 else tensor).cpu().contiguous()
            for name, tensor in self._best_network().state_dict().items()
        }
        settings = self.settings.model_copy(update={"scoring": self.task.scoring(self._predictor())})
        ModelFiles(settings, safetensors.torch.save(tensors)).write(self.out)


def training_precision(device: torch.device) -> torch.dtype:
    """bf16 has fp32's range, so it trains without loss scaling. Where it is only emulated, it is the slower."""
    capabilities = torch.cpu.get_capabilities()
    on_cpu = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
    return (
        torch.bfloat16 if (torch.cuda.is_bf16_supported(False) if device.type == "cuda" else on_cpu) else torch.float32
    )


def learning_rate_factor(schedule: str, progress: float) -> float:
    if schedule == "steps":  # after epochs 100 and 250 of 300
        return 0.1 ** ((progress > 100 / 300) + (progress > 250 / 300))
    return min(progress / _WARM_UP, 1) * (0.02 + 0.98 * math.cos(progress * math.pi / 2) ** 2)


def _optimiser(recipe: Recipe, network: Network) -> torch.optim.Optimizer:
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    if recipe.optimiser == "sgd":
        return torch.optim.SGD(trained, recipe.learning_rate, momentum=0.9)
    decay = 0.05 if recipe.optimiser == "adamw" else 0.0
    groups = [
        {"params": [each for each in trained if each.ndim > 1], "weight_decay": decay},
        {"params": [each for each in trained if each.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, recipe.learning_rate, fused=True)


def _update_average(
    averages: Sequence[torch.Tensor], currents: Sequence[torch.Tensor], steps: torch.Tensor | int
) -> None:
    if averages[0].is_floating_point():  # they come grouped by type
        torch._foreach_lerp_(list(averages), list(currents), 1 / (1 + _AVERAGE_SPAN * int(steps)))
