"""A model on disk: `<task>.safetensors` and `<task>.json`."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from dicomnode.errors import UserError
from dicomnode.inference.settings import ModelSettings
from dicomnode.shipped import SHIPPED_MODELS


@dataclass(frozen=True)
class ModelFiles:
    settings: ModelSettings
    weights: bytes

    @classmethod
    def read(cls, folder: Path | None, task: str, calibrated_with: str | None = None) -> "ModelFiles":
        """The shipped model serves where a site's folder lacks this one, or the one that it is calibrated with."""
        if not folder or not any(folder.glob(f"{calibrated_with or task}.[js]*")):
            folder = SHIPPED_MODELS
        weights_path, settings_path = folder / f"{task}.safetensors", folder / f"{task}.json"
        try:
            files = cls(ModelSettings.model_validate_json(settings_path.read_bytes()), weights_path.read_bytes())
        except OSError as error:
            raise UserError(f"cannot read {error.filename}: {error.strerror}") from error
        except ValidationError as error:
            raise UserError(f"{settings_path} is damaged, or from a newer release: {error}") from error
        if hashlib.sha256(files.weights).hexdigest() != files.settings.weights_sha256:
            raise UserError(f"{weights_path} is damaged: its SHA-256 is not the one in {settings_path.name}")
        return files

    def write(self, folder: Path) -> None:
        settings = self.settings.model_copy(update={"weights_sha256": hashlib.sha256(self.weights).hexdigest()})
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{settings.task}.safetensors").write_bytes(self.weights)
        (folder / f"{settings.task}.json").write_text(settings.model_dump_json(indent=2) + "\n")
