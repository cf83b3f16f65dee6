"""The viewer and a training epoch, each at two sizes about ten times apart. Times are in seconds."""

import tempfile
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from statistics import median

import torch

from benchmarks.common import row, seconds
from benchmarks.records import PASSWORD
from benchmarks.studies import ARE_REAL, LARGE, USUAL
from dicomnode.analyses.model_set import read_models
from dicomnode.inference.torch_engine import load_network
from dicomnode.ledger import credentials
from dicomnode.ledger.schema import Study
from dicomnode.training.data.cases import read_cases
from dicomnode.training.fitting.recipes import RECIPES
from dicomnode.training.fitting.trainer import Trainer
from dicomnode.training.lesion.task import LesionTask
from tests.harness import images
from tests.harness.browser import Browser

TENTH = tuple(round(side / 10**0.5) for side in LARGE)
IN_THE_PAGE = """
    const [key, done] = arguments, started = key ? performance.now() : 0;
    if (key) dispatchEvent(new KeyboardEvent("keydown", {key}));
    const isDrawn = () => document.querySelector("[aria-busy]") && !document.querySelector("[aria-busy=true]");
    const look = () => isDrawn() ? done((performance.now() - started) / 1000) : requestAnimationFrame(look);
    requestAnimationFrame(() => requestAnimationFrame(look));
"""


def viewer_rows(bench):
    """In Chromium on the same cores, with a window of 1600 x 1000, until the last tile is drawn."""
    node = bench.node
    credentials.set_password(node.ledger, "benchmark", "admin", PASSWORD)
    with Browser(bench.folder, (1600, 1000)) as browser:
        browser.log_in(node.url, "admin", PASSWORD)
        for shape in (TENTH, USUAL, LARGE):
            times = []
            for index in range(3):
                bench.until_delivered(6, bench.store, node.port, bench.study(index, shape))
                browser.get(f"{node.url}/studies/{node.rows(Study)[-1].id}/viewer")
                times.append([browser.execute_async_script(IN_THE_PAGE, key) for key in (None, "1")])
            opening, close_up = map(median, zip(*times, strict=True))
            yield row(
                f"The viewer: all four views at their own pixels, {shape[1]} x {shape[0]}",
                close_up,
                "the target",
                0.3,
                1,
            )
            yield row("Opening it", opening, "that close-up", close_up)


def training_rows():
    if not ARE_REAL:
        return
    cases = [each for each in read_cases(images.SHARED / "mammograms/images.csv") if each.split == "train"]
    files = read_models(None)[1]["lesion"]
    recipe, times = replace(RECIPES["lesion", "default"], epochs=1, preprocessing=files.settings.preprocessing), {}
    torch.set_num_threads(1)
    for own in (cases[::50], cases[::5]):
        task = LesionTask(recipe, LesionTask.examples(own, recipe), [])
        with tempfile.TemporaryDirectory() as folder:
            trainer = Trainer(task, load_network(files), files.settings, torch.device("cpu"), Path(folder), 0)
            with redirect_stdout(None):
                times[len(own)] = seconds(trainer.run)
    (few, short), (many, long) = times.items()
    yield row(f"An epoch of `train lesion` on {many} images, one core", long, f"on {few}", short)
