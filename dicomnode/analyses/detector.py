"""The networks and the analyses around them: the one path that every command takes."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from dicomnode.analyses import catalogue
from dicomnode.analyses.model_set import Prepared, read_models
from dicomnode.errors import NotAnalysable
from dicomnode.findings import Outcome, Outcomes, Spacing
from dicomnode.imaging.close_ups import SIDE
from dicomnode.inference.devices import choose_device
from dicomnode.inference.engines import load_engine
from dicomnode.inference.predictor import Predictor

_LOADED_AT_ONCE = 2


class Detector:
    """Several threads may detect at once. On a GPU, their images then share batches."""

    def __init__(
        self,
        models: Path | None = None,
        device: str = "auto",
        threads: int | None = None,
        in_pytorch: bool = False,
        is_for_calibration: bool = False,
    ) -> None:
        self.device = choose_device(device)
        self.models, files = read_models(models, is_for_calibration)
        load = partial(load_engine, device=self.device, threads=threads, in_pytorch=in_pytorch)
        with ThreadPoolExecutor(_LOADED_AT_ONCE) as loaders:
            # PyTorch's number of threads is sure to hold only in the thread that set it.
            engines = (map if in_pytorch or self.device != "cpu" else loaders.map)(load, files.values())
            self.predictors = {
                name: Predictor(each, files[name].settings) for name, each in zip(files, engines, strict=True)
            }

    def describe(self) -> str:
        return f"{self.device} ({next(iter(self.predictors.values())).engine.name})"

    def warm_up(self) -> None:
        def run(predictor: Predictor) -> None:
            predictor.coarse_logits(np.zeros((1, *(predictor.settings.input_size or (SIDE, SIDE))), np.float32))

        with ThreadPoolExecutor(_LOADED_AT_ONCE) as runners:
            list(runners.map(run, self.predictors.values()))

    def detect(self, pixels: np.ndarray, spacing: Spacing, is_mlo: bool, only: str | None = None) -> Outcomes:
        return self.find(self.models.prepare(pixels, spacing, is_mlo, only))

    def find(self, prepared: Prepared) -> Outcomes:
        return find_with(self.predictors, prepared, self.models.version)


def find_with(predictors: Mapping[str, Predictor], prepared: Prepared, model_version: str) -> Outcomes:
    outcomes: Outcomes = {}
    for analysis in (each for each in catalogue.ANALYSES if each.name in prepared):
        own = prepared[analysis.name]
        try:
            outcome = own if isinstance(own, Outcome) else analysis.find(own, predictors, outcomes)
        except NotAnalysable as error:
            outcome = analysis.given_up(error)
        outcomes[analysis.name] = outcome.model_copy(update={"model_version": model_version})
    return outcomes
