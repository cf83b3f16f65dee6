import json
import math
import shutil

import numpy as np
import pytest
import torch

from dicomnode.analyses.anatomy.analysis import Anatomy
from dicomnode.analyses.detector import Detector
from dicomnode.demo import phantom
from dicomnode.errors import UserError
from dicomnode.findings import DEFAULT_POINT
from dicomnode.imaging.outlines import fill_outline
from dicomnode.inference.devices import choose_device
from dicomnode.shipped import SHIPPED_MODELS
from dicomnode.training.metrics.detections import dice
from tests.harness.views import marked

SPACING = (0.2, 0.2)
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture(scope="module")
def drawn():
    return phantom.draw("MLO", with_mass=True, seed=3)


def test_finds_the_phantoms_mass_and_muscle(detector, drawn):
    outcomes = detector.detect(drawn.pixels, SPACING, is_mlo=True)
    assert math.dist(marked(outcomes, "specific")[0].centre, drawn.mass_mm) < 2
    assert dice(fill_outline(Anatomy.of(outcomes).muscle, phantom.SHAPE, SPACING) > 0, drawn.muscle) > 0.95


def test_looks_for_muscle_on_mlo_views_only(detector, drawn):
    assert Anatomy.of(detector.detect(drawn.pixels, SPACING, is_mlo=False)).muscle is None


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_pytorch_gives_the_marks_of_onnx_runtime(detector, drawn, device):
    usual, other = (
        marked(each.detect(drawn.pixels, SPACING, True), "balanced")
        for each in (detector, Detector(None, device, threads=1, in_pytorch=True))
    )
    assert len(usual) == len(other) > 0
    assert np.allclose([each.centre for each in usual], [each.centre for each in other], atol=0.05)
    assert np.allclose([each.certainty for each in usual], [each.certainty for each in other], atol=1e-4)


def test_a_missing_gpu_is_a_clear_error():
    with pytest.raises(UserError, match="CUDA GPUs"):
        choose_device(f"cuda:{torch.cuda.device_count()}")


def test_damaged_weights_are_refused_by_name(tmp_path):
    shutil.copy(SHIPPED_MODELS / "lesion.json", tmp_path)
    weights = bytearray((SHIPPED_MODELS / "lesion.safetensors").read_bytes())
    weights[-5000] ^= 1
    (tmp_path / "lesion.safetensors").write_bytes(weights)
    with pytest.raises(UserError, match=r"lesion\.safetensors is damaged"):
        Detector(tmp_path)


def test_a_model_folder_of_release_0_1_runs_without_the_later_keys_and_files(tmp_path, drawn):
    for task in ("lesion", "pectoral"):
        settings = json.loads((SHIPPED_MODELS / f"{task}.json").read_text()) | {"flip_average": task == "lesion"}
        del settings["chest_wall_zoom"]
        for key in ("second_look_share", "pairing_weight", "neutral_support", "breast_proper_only"):
            settings["scoring"].pop(key, None)
        settings["scoring"]["thresholds"].pop("screening", None)
        (tmp_path / f"{task}.json").write_text(json.dumps(settings))
        shutil.copy(SHIPPED_MODELS / f"{task}.safetensors", tmp_path)
    outcomes = Detector(tmp_path, "cpu").detect(drawn.pixels, SPACING, is_mlo=True)
    assert math.dist(marked(outcomes, DEFAULT_POINT)[0].centre, drawn.mass_mm) < 2
    assert outcomes["masses"].grading.pairing_weight == 0


def test_the_shipped_weights_fit_in_60_mb():
    assert sum(path.stat().st_size for path in SHIPPED_MODELS.glob("*.safetensors")) < 60e6
