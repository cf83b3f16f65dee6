"""The process that holds a GPU's networks. Where there is no GPU, the CPU stands in for one."""

from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import torch

from dicomnode.config import AnalysisSettings
from dicomnode.errors import Unavailable
from dicomnode.inference.devices import GpuList
from dicomnode.workers import pool, tasks
from dicomnode.workers.failures import TaskFailed
from dicomnode.workers.gpu import Gpus
from dicomnode.workers.template import Template
from tests.harness import images
from tests.harness.programs import have_ended, wait_for
from tests.harness.views import marked


@pytest.fixture(scope="module")
def workers():
    with pytest.MonkeyPatch.context() as patch:
        if not torch.cuda.is_available():
            patch.setattr(Gpus, "listed", lambda _: GpuList(["cpu"]))
        started = pool.Pool(AnalysisSettings(workers=2, device="cuda:0"), Template())
        try:
            for worker in started.workers:
                worker.start()
            yield started
        finally:
            started.stop()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return images.save(images.study(), tmp_path_factory.mktemp("study"))


def gpu_process(workers):
    [process] = workers.gpus._processes.values()
    return psutil.Process(process.pid)


def test_all_workers_feed_one_process_and_get_the_usual_marks(workers, files, detector):
    with ThreadPoolExecutor(2) as threads:
        found = list(threads.map(lambda worker, path: worker.run(tasks.analyse, path), workers.workers * 2, files))
    expected = [tasks.analyse_with(detector, path) for path in files]
    ours, theirs = (
        [x for each in analyses for mark in marked(each.outcomes, "specific") for x in mark.centre]
        for analyses in (found, expected)
    )
    assert ours and ours == pytest.approx(theirs, abs=0.5)
    assert gpu_process(workers).is_running()


def test_a_dead_gpu_process_is_no_fault_of_the_image_and_is_replaced_once(workers, files):
    first, second = workers.workers
    (dead := gpu_process(workers)).kill()
    wait_for(lambda: have_ended([dead]))
    with pytest.raises(Unavailable):
        first.run(tasks.analyse, files[0])
    first.start()
    replacement = gpu_process(workers)
    assert second.run(tasks.analyse, files[0]).outcomes["anatomy"].regions
    second.start()
    assert gpu_process(workers) == replacement


def test_a_hung_gpu_process_meets_the_time_limit_and_is_replaced(workers, files, monkeypatch):
    [first, _], hung = workers.workers, gpu_process(workers)
    hung.suspend()
    with monkeypatch.context() as patch:
        for owner in (first, workers.gpus):
            patch.setattr(owner, "settings", owner.settings.model_copy(update={"time_limit_seconds": 1}))
        with pytest.raises(TaskFailed, match="longer than 1 s"):
            first.run(tasks.analyse, files[0])
        first.start()
    assert not hung.is_running()
    assert first.run(tasks.analyse, files[0]).outcomes["anatomy"].regions
