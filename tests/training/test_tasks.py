"""What each network is shown, and what it is taught."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from dicomnode.training.data.cases import read_cases
from dicomnode.training.data.examples import prepare
from dicomnode.training.fitting.recipes import RECIPES
from dicomnode.training.lesion.task import LesionTask
from dicomnode.training.outline.task import OutlineTask
from dicomnode.training.pectoral.task import PectoralTask


@pytest.fixture(scope="module")
def examples(table, detector):
    return prepare(read_cases(table)[:4], detector.models.settings["lesion"].preprocessing)


def test_an_ignored_region_is_neither_mined_nor_taught(table, examples, detector):
    mask = table.with_name("ignored.png")
    cv2.imwrite(str(mask), cv2.dilate(cv2.imread(str(examples[0].case.lesion_mask), 0), np.ones((99, 99))) * 255)
    unsure = examples[0].case.model_copy(update={"finding": "unsure", "lesion_mask": None})
    heights = []
    for case in (unsure, unsure.model_copy(update={"ignore_mask": mask})):
        [example] = prepare([case], detector.models.settings["lesion"].preprocessing)
        task = LesionTask(RECIPES["lesion", "default"], [example, examples[2]], [])
        task.prepare_epoch(3, detector.predictors["lesion"])
        heights.append(max((height for *_, height in task.false_peaks[0]), default=0))
    assert heights[0] > 0.5 > heights[1]
    patch = task._patch(np.random.default_rng(0), example, examples[0].lesion_spots[0, :2], 224)
    logits = torch.ones(1, 2, 224, 224, requires_grad=True)
    task.loss(logits, torch.from_numpy(patch[None, 1:])).backward()
    is_taught = logits.grad.abs().amax((0, 1)).numpy() > 0
    assert patch[-1].any()
    assert np.array_equal(is_taught, patch[-1] == 0)


def test_the_muscle_network_learns_unlabelled_views_only_where_it_is_sure(examples, detector):
    unlabelled = replace(examples[1], muscle=None)
    noise = np.random.default_rng(0).normal(0, 1, unlabelled.breast.pixels.shape).astype(np.float32)
    puzzling = replace(unlabelled, breast=replace(unlabelled.breast, pixels=noise))
    task = PectoralTask(recipe := RECIPES["pectoral", "default"], [examples[0], unlabelled, puzzling], [])
    task.prepare_epoch(0, detector.predictors["pectoral"])
    assert not task.self_labelled
    task.prepare_epoch(recipe.epochs - 1, detector.predictors["pectoral"])
    [(_, muscle)], [(_, truth)] = task.self_labelled, PectoralTask(recipe, [examples[1]], []).pairs
    assert np.abs(muscle - truth).sum() < 0.1 * truth.sum()


def test_loose_outlines_never_teach_the_map_that_is_drawn(table):
    recipe = replace(RECIPES["outline", "default"], tight_sources=("all",))
    first, second, third = read_cases(table)[:3]
    cases = [first, second, third.model_copy(update={"source": "film"})]
    task = OutlineTask(recipe, OutlineTask.examples(cases, recipe), [])
    _, batch = next(task.batches(np.random.default_rng(0)))
    logits = torch.zeros(len(batch), 2, 32, 32, requires_grad=True)
    task.loss(logits, torch.from_numpy(batch[:, 1:])).backward()
    assert (logits.grad.abs().amax((2, 3)) > 0).tolist()[:3] == [[True, False], [False, True], [True, False]]
    assert batch[:, 1].any(axis=(1, 2)).all()
