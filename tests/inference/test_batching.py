import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from dicomnode.analyses.detector import Detector
from dicomnode.demo import phantom
from dicomnode.errors import DeviceFull
from dicomnode.inference.batching import BatchingEngine
from dicomnode.inference.model_files import ModelFiles
from dicomnode.inference.predictor import Predictor
from dicomnode.inference.torch_engine import TorchEngine, load_network
from tests.harness.programs import wait_for


def batching(task):
    files = ModelFiles.read(None, task)
    engine = TorchEngine(load_network(files), torch.device("cpu"), torch.float32)
    return Predictor(BatchingEngine(engine), files.settings)


def test_images_that_gather_share_a_batch_and_each_gets_its_own_maps():
    predictor, rng = batching("lesion"), np.random.default_rng(0)
    images = [rng.standard_normal(shape, np.float32) for shape in ((97, 99), (120, 100), (100, 128), (200, 100))]
    alone, shapes, busy = [predictor.logits(image) for image in images], [], threading.Event()
    predictor.engine.engine.network.register_forward_pre_hook(lambda _, inputs: shapes.append(tuple(inputs[0].shape)))
    predictor.engine._turns.submit(busy.wait)
    with ThreadPoolExecutor(len(images)) as threads:
        together = threads.map(predictor.logits, images)
        wait_for(lambda: len(predictor.engine._waiting) == len(images))
        busy.set()
    assert all(np.allclose(one, other, atol=1e-3) for one, other in zip(alone, together, strict=True))
    assert {(4, 1, 128, 128), (1, 1, 224, 128)} <= set(shapes)


@pytest.mark.parametrize(
    ("error", "raised"),
    [
        (torch.OutOfMemoryError("CUDA out of memory"), DeviceFull),
        (RuntimeError("cuDNN error: CUDNN_STATUS_ALLOC_FAILED"), DeviceFull),
        (RuntimeError("CUDA error: an illegal memory access"), RuntimeError),
    ],
)
def test_an_error_reaches_the_caller_and_the_next_image_is_served(error, raised):
    def failing(*_):
        hook.remove()
        raise error

    predictor, image = batching("lesion"), np.zeros((64, 64), np.float32)
    hook = predictor.engine.engine.network.register_forward_pre_hook(failing)
    with pytest.raises(raised, match="CU"):
        predictor.logits(image)
    assert predictor.logits(image).shape == (2, 64, 64)


def test_a_batch_that_does_not_fit_is_halved_and_so_are_later_ones():
    def small_gpu(batch):
        lengths.append(len(batch))
        if len(batch) > 2:
            raise DeviceFull
        return batch

    small_gpu.name, lengths = "", []
    engine, images = BatchingEngine(small_gpu), [np.full((1, 1, 4, 4), each, np.float32) for each in range(6)]
    for expected in ([8, 4, 1, 2, 4, 1, 2], [1] * 6):
        lengths.clear()
        engine._turns.submit((busy := threading.Event()).wait)
        with ThreadPoolExecutor(len(images)) as threads:
            answers = threads.map(engine, images)
            wait_for(lambda: len(engine._waiting) == len(images))
            busy.set()
        assert np.array_equal(list(answers), images) and lengths == expected


def test_the_gpus_path_gives_the_findings_of_the_cpus(detector):
    """Weak candidates at the breast's edge show any difference in padding."""
    batched, pixels = Detector(device="cpu", threads=1), phantom.draw("MLO", with_mass=True, seed=3).pixels
    batched.predictors = {task: batching(task) for task in batched.predictors}
    usual, other = (each.detect(pixels, (0.2, 0.2), True)["masses"].findings for each in (detector, batched))
    assert [each.certainty for each in other] == pytest.approx([each.certainty for each in usual], rel=1e-3)
