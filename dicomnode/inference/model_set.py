"""The models that work together, and the part of detection that needs their settings but no PyTorch."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dicomnode.findings import Spacing
from dicomnode.imaging.preprocessing import Breast, preprocess
from dicomnode.inference.model_files import ModelFiles
from dicomnode.inference.settings import ModelSettings, Task


@dataclass(frozen=True)
class Prepared:
    """All that leaves this machine for a cluster: no header, and nothing of the image outside the breast."""

    for_lesions: Breast
    for_muscle: Breast | None


def read_model_files(folder: Path | None) -> dict[Task, ModelFiles]:
    files: dict[Task, ModelFiles] = {"lesion": ModelFiles.read(folder, "lesion")}
    if files["lesion"].settings.scoring.second_look_share:
        files["second-look"] = ModelFiles.read(folder, "second-look")
    return files | {"pectoral": ModelFiles.read(folder, "pectoral")}


@dataclass(frozen=True)
class ModelSet:
    settings: dict[Task, ModelSettings]

    @classmethod
    def of(cls, files: dict[Task, ModelFiles]) -> "ModelSet":
        return cls({task: each.settings for task, each in files.items()})

    @classmethod
    def read(cls, folder: Path | None) -> "ModelSet":
        return cls.of(read_model_files(folder))

    @property
    def version(self) -> str:
        """Changes with any network's weights, settings or thresholds."""
        return f"lesion-{self._digest('lesion', 'second-look')}+pectoral-{self._digest('pectoral')}"

    @property
    def coarsest_input_mm(self) -> float:
        """How far a caller may reduce an image first."""
        settings = [each.preprocessing for each in self.settings.values()]
        return min(0.0 if each.normalise_before_resampling else 0.75 * each.spacing_mm for each in settings)

    def prepare(self, pixels: np.ndarray, spacing: Spacing, is_mlo: bool) -> Prepared:
        """Pixels are bright where dense, with the chest wall on the left or the right."""
        lesion, pectoral = self.settings["lesion"].preprocessing, self.settings["pectoral"].preprocessing
        breast = preprocess(pixels, spacing, lesion)
        if not is_mlo:
            return Prepared(breast, None)
        return Prepared(breast, breast if pectoral == lesion else preprocess(pixels, spacing, pectoral))

    def _digest(self, *tasks: Task) -> str:
        described = "".join(self.settings[task].model_dump_json() for task in tasks if task in self.settings)
        return hashlib.sha256(described.encode()).hexdigest()[:8]
