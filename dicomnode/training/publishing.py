"""Putting a finished model into a model folder, which a node may be started on at any moment."""

import shutil
import tempfile
from pathlib import Path

from dicomnode.inference.model_files import ModelFiles


def publish_model(networks: list[ModelFiles], out: Path) -> None:
    """The first network names the model. Weights that this replaces are kept, in a model folder inside `out`."""
    out.mkdir(parents=True, exist_ok=True)
    tasks = [each.settings.task for each in networks]
    names = [f"{task}.safetensors" for task in tasks] + [f"{task}.json" for task in reversed(tasks)]
    weights = ((out / name, each.weights) for name, each in zip(names, networks, strict=False))
    if any(path.exists() and path.read_bytes() != new for path, new in weights):
        kept = tempfile.mkdtemp(prefix=f"earlier-{tasks[0]}-", dir=out)
        for name in filter(lambda name: (out / name).exists(), names):
            shutil.copy2(out / name, kept)
        print(f"The {tasks[0]} model that was in {out} is now in {kept}.")
    with tempfile.TemporaryDirectory(dir=out) as draft:
        for each in networks:
            each.write(Path(draft))
        # From the first of these to the last, the model's checksum is wrong, so that a mixture never loads.
        for name in names:
            Path(draft, name).replace(out / name)
