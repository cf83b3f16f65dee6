import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from dicomnode.analyses.detector import Detector
from dicomnode.demo import phantom
from dicomnode.inference.batching import BatchingEngine
from dicomnode.inference.model_files import ModelFiles
from dicomnode.inference.predictor import Predictor
from dicomnode.inference.torch_engine import TorchEngine, load_network
from tests.harness.programs import wait_for
from tests.harness.views import marked


def batching(task):
    files = ModelFiles.read(None, task)
    engine = TorchEngine(load_network(files), torch.device("cpu"), torch.float32)
    return Predictor(BatchingEngine(engine, shapes_vary=task == "lesion"), files.settings)


def test_images_that_gather_share_a_batch_and_each_gets_its_own_maps():
    predictor, rng = batching("lesion"), np.random.default_rng(0)
    images = [rng.standard_normal(shape, np.float32) for shape in ((90, 70), (120, 100), (100, 128), (200, 100))]
    alone, shapes, busy = [predictor.logits(image) for image in images], [], threading.Event()
    predictor.engine.engine.network.register_forward_pre_hook(lambda _, inputs: shapes.append(tuple(inputs[0].shape)))
    predictor.engine._turns.submit(busy.wait)
    with ThreadPoolExecutor(len(images)) as threads:
        together = threads.map(predictor.logits, images)
        wait_for(lambda: len(predictor.engine._waiting) == len(images))
        busy.set()
    assert all(np.allclose(one, other, atol=1e-3) for one, other in zip(alone, together, strict=True))
    assert {(4, 1, 128, 128), (1, 1, 256, 128)} <= set(shapes)


def test_an_error_reaches_the_caller_and_the_next_image_is_served():
    def exhausted(*_):
        hook.remove()
        raise torch.OutOfMemoryError

    predictor, image = batching("lesion"), np.zeros((64, 64), np.float32)
    hook = predictor.engine.engine.network.register_forward_pre_hook(exhausted)
    with pytest.raises(torch.OutOfMemoryError):
        predictor.logits(image)
    assert predictor.logits(image).shape == (2, 64, 64)


def test_shape_buckets_leave_the_marks_as_they_are(detector):
    bucketed, pixels = Detector(device="cpu"), phantom.draw("MLO", with_mass=True, seed=3).pixels
    bucketed.predictors = {task: batching(task) for task in bucketed.predictors}
    [exact], [padded] = (marked(each.detect(pixels, (0.2, 0.2), True), "specific") for each in (detector, bucketed))
    assert padded.centre == pytest.approx(exact.centre, abs=0.5)
    assert padded.certainty == pytest.approx(exact.certainty, abs=0.03)
