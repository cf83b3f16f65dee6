"""These need a GPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from dicomnode.analyses.model_set import read_models
from dicomnode.errors import DeviceFull
from dicomnode.inference.engines import load_engine
from tests.analyses.test_detector import needs_cuda

pytestmark = needs_cuda
SHIPPED = read_models(None)[1]


def test_networks_that_run_side_by_side_give_the_maps_of_the_cpu():
    engines = {task: [load_engine(files, device, 1) for device in ("cuda", "cpu")] for task, files in SHIPPED.items()}

    def difference(seed):
        rng = np.random.default_rng(seed)
        batch = rng.standard_normal((rng.integers(1, 3), 1, *32 * rng.integers(2, 4, 2)), np.float32)
        on_gpu, on_cpu = (engine(batch) for engine in engines[rng.choice(list(engines))])
        return np.abs(on_gpu - on_cpu).max()

    with ThreadPoolExecutor(16) as threads:
        assert max(threads.map(difference, range(400))) < 2e-3


def test_a_real_shortage_of_memory_passes():
    engine, on_cpu = (load_engine(SHIPPED["lesion"], device, 1) for device in ("cuda", "cpu"))
    small, large = (np.random.default_rng(0).standard_normal((1, 1, side, side), np.float32) for side in (64, 704))
    engine(small)
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 2**20
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(DeviceFull):
            engine(np.concatenate([large] * 8))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert all(np.allclose(engine(batch), on_cpu(batch), atol=2e-3) for batch in (large, small))
