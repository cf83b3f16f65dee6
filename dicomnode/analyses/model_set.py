"""The models of all the analyses, and the half of their work that needs the models' settings but no PyTorch."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dicomnode.analyses import catalogue
from dicomnode.analyses.analysis import DecodedImage
from dicomnode.errors import NotAnalysable, UserError
from dicomnode.findings import Spacing
from dicomnode.inference.model_files import ModelFiles
from dicomnode.inference.settings import ModelSettings
from dicomnode.shipped import SHIPPED_MODELS

# For each analysis, its input or the outcome that says why there is none. No header, and nothing outside the breast.
Prepared = dict[str, Any]


@dataclass(frozen=True)
class ModelSet:
    settings: dict[str, ModelSettings]
    version: str  # changes with any network's weights, settings or thresholds

    @classmethod
    def read(cls, folder: Path | None) -> "ModelSet":
        return read_models(folder)[0]

    @property
    def coarsest_input_mm(self) -> float:
        """How far a caller may reduce an image first."""
        return min(analysis.coarsest_mm(self.settings) for analysis in catalogue.ANALYSES)

    def prepare(self, pixels: np.ndarray, spacing: Spacing, is_mlo: bool, only: str | None = None) -> Prepared:
        """`only` names one analysis. Those that it builds on run too."""
        image, prepared = DecodedImage(pixels, spacing, is_mlo), {}
        for analysis in (each for each in catalogue.ANALYSES if each.is_essential or only in (None, each.name)):
            try:
                prepared[analysis.name] = analysis.prepare(image, self.settings)
            except NotAnalysable as error:
                prepared[analysis.name] = analysis.given_up(error)
        return prepared


def read_models(folder: Path | None, is_for_calibration: bool = False) -> tuple[ModelSet, dict[str, ModelFiles]]:
    """A site's folder may hold some of the models; the shipped ones serve for the rest."""
    by_model = {analysis.model: analysis for analysis in catalogue.ANALYSES if analysis.model}
    if folder and not any((folder / shipped.name).is_file() for shipped in SHIPPED_MODELS.glob("*.json")):
        raise UserError(f"{folder} holds neither lesion.json nor another model's settings, so it is no model folder")
    files: dict[str, ModelFiles] = {}
    for model in sorted(by_model):
        files |= (own := by_model[model].read_models(folder))
        if by_model[model].marking and not own[model].settings.scoring.thresholds and not is_for_calibration:
            raise UserError(
                f"the {model} model in {folder} has no thresholds, so it would mark nothing. "
                "Its training did not finish: train it again, or run `dicomnode calibrate` on it"
            )
    described = "".join(each.settings.model_dump_json() for each in files.values())
    version = f"models-{hashlib.sha256(described.encode()).hexdigest()[:12]}"
    return ModelSet({name: each.settings for name, each in files.items()}, version), files
