"""The folder in which a run works until its model is whole. It belongs to one recipe, data set, seed and start."""

import hashlib
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import xxhash

from dicomnode.errors import UserError
from dicomnode.inference.model_files import ModelFiles
from dicomnode.training.data.cases import Case
from dicomnode.training.fitting.recipes import Recipe
from dicomnode.training.publishing import publish_model


class Workspace:
    def __init__(
        self, out: Path, recipe: Recipe, cases: Sequence[Case], start: Iterable[ModelFiles], seed: int
    ) -> None:
        self.out, self.task, self.folder = out, recipe.task, out / f"unfinished-{recipe.task}"
        rows = [_row(case) for case in cases if case.split != "test"]
        self._run = xxhash.xxh3_128_hexdigest(repr((recipe, rows, [each.settings for each in start], seed)).encode())
        self._receipt = out / f"{self.task}-run.txt"

    def is_finished(self) -> bool:
        """Whether `out` holds the weights that this very run gave."""
        return self._receipt.exists() and self._receipt.read_text() == self._receipt_text()

    def open(self) -> Path:
        claim = self.folder / "run.txt"
        if any(self.folder.rglob("*-checkpoint.pt")) and claim.read_text() != self._run:
            raise UserError(
                f"{self.folder} is from a run with other settings, data, seed or starting weights: "
                "delete it, or choose another --out"
            )
        self.folder.mkdir(parents=True, exist_ok=True)
        claim.write_text(self._run)
        return self.folder

    def publish(self, networks: list[ModelFiles]) -> None:
        publish_model(networks, self.out)
        self._receipt.write_text(self._receipt_text())
        for report in (*self.folder.glob("*-history.json"), *self.folder.glob("cross-validation.*")):
            report.replace(self.out / report.name)
        shutil.rmtree(self.folder)

    def _receipt_text(self) -> str:
        weights = self.out / f"{self.task}.safetensors"
        return f"{self._run} {hashlib.sha256(weights.read_bytes()).hexdigest() if weights.exists() else None}\n"


def _row(case: Case) -> list[object]:
    """Files count by their content, so that a data set may be moved but not changed."""
    values = case.model_dump(exclude={"where"}).values()
    return [xxhash.xxh3_64_hexdigest(each.read_bytes()) if isinstance(each, Path) else each for each in values]
