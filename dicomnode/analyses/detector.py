"""The networks and everything around them: the one path that every command takes."""

from pathlib import Path

import numpy as np
import torch

from dicomnode.analyses.anatomy.muscle import find_muscle
from dicomnode.analyses.masses.candidates import find_candidates
from dicomnode.analyses.masses.scoring import score
from dicomnode.analyses.masses.second_look import SIDE, look_again
from dicomnode.findings import Findings, Outline, Spacing
from dicomnode.imaging import outlines
from dicomnode.imaging.preprocessing import Breast
from dicomnode.inference.batching import BatchingEngine
from dicomnode.inference.devices import choose_device, fastest_precision
from dicomnode.inference.model_files import ModelFiles
from dicomnode.inference.model_set import ModelSet, Prepared, read_model_files
from dicomnode.inference.onnx_engine import OnnxEngine, graph_path
from dicomnode.inference.predictor import Engine, Predictor
from dicomnode.inference.torch_engine import TorchEngine, load_network


class Detector:
    """Several threads may detect at once. On a GPU, their images then share batches."""

    def __init__(self, models: Path | None = None, device: str = "auto", precision: torch.dtype | None = None) -> None:
        self.device = choose_device(device)
        files = read_model_files(models)
        self.models = ModelSet.of(files)
        self.predictors = {
            task: Predictor(_engine(each, self.device, precision), each.settings) for task, each in files.items()
        }
        self.scoring = self.models.settings["lesion"].scoring

    @property
    def description(self) -> str:
        return f"{self.device} ({self.predictors['lesion'].engine.name})"

    def warm_up(self) -> None:
        for task, predictor in self.predictors.items():
            predictor.logits(np.zeros((SIDE, SIDE) if task == "second-look" else (512, 320), np.float32))

    def detect(self, pixels: np.ndarray, spacing: Spacing, is_mlo: bool) -> Findings:
        return self.find(self.models.prepare(pixels, spacing, is_mlo))

    def find(self, prepared: Prepared) -> Findings:
        return score(self.find_unscored(prepared), self.scoring)

    def find_unscored(self, prepared: Prepared) -> Findings:
        breast = prepared.for_lesions
        muscle = self.find_muscle(prepared.for_muscle) if prepared.for_muscle else None
        logits = self.predictors["lesion"].logits(breast.pixels)
        candidates = find_candidates(logits, breast, self.scoring.outline_level)
        if second := self.predictors.get("second-look"):
            candidates = look_again(candidates, logits[0], breast, second, self.scoring.second_look_share)
        for candidate in candidates:
            candidate.over_muscle = muscle is not None and outlines.contains(muscle, candidate.centre)
        skin_line = outlines.trace(breast.mask, 0.5, zoom=1, tolerance=1.0)
        assert skin_line is not None
        return Findings(
            breast=breast.to_image_mm(skin_line),
            muscle=muscle,
            chest_wall_on_left=not breast.mirrored,
            candidates=candidates,
            model_version=self.models.version,
        )

    def find_muscle(self, breast: Breast) -> Outline | None:
        return find_muscle(self.predictors["pectoral"].logits(breast.pixels), breast)


def _engine(files: ModelFiles, device: torch.device, precision: torch.dtype | None) -> Engine:
    """The fastest one or, if a precision is asked for, PyTorch."""
    network, graph = load_network(files), graph_path(files.settings.architecture)
    if device.type == "cuda":
        return BatchingEngine(TorchEngine(network, device, precision), shapes_vary=not files.settings.input_size)
    if not precision and fastest_precision(device) == torch.float32 and graph.exists():
        return OnnxEngine(network, graph)
    return TorchEngine(network, device, precision)
