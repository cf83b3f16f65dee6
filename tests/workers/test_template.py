import os
import sys
import time

import psutil
import pytest

from dicomnode.config import AnalysisSettings
from dicomnode.workers import pool, tasks
from dicomnode.workers.failures import TaskFailed
from dicomnode.workers.template import Template
from tests.harness import images
from tests.harness.programs import have_ended, wait_for


def loads():
    return tasks.on_cpu.cache_info().misses


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    """They start in a folder whose files are named like libraries."""
    (folder := tmp_path_factory.mktemp("cwd")).joinpath("cv2.py").write_text("raise SystemExit")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr("sys.path", [each for each in sys.path if each])
        patch.setattr(pool, "usable_cores", lambda: 2)
        started = pool.Pool(AnalysisSettings(device="cpu"), Template())
        try:
            for worker in started.workers:
                worker.start()
            yield started.workers
        finally:
            started.stop()


def template_of(worker):
    return psutil.Process(worker.run(os.getppid))


def test_workers_share_the_networks_of_a_template_that_has_one_thread(workers):
    [template] = set(map(template_of, workers))
    assert template.num_threads() == 1
    assert [worker.run(loads) for worker in workers] == [1, 1]
    assert all(psutil.Process(worker.run(os.getpid)).memory_full_info().uss < 60e6 for worker in workers)


def test_a_worker_that_hangs_is_killed_and_leaves_no_zombie(workers, monkeypatch):
    first, hung = workers[0], psutil.Process(workers[0].run(os.getpid))
    with monkeypatch.context() as patch, pytest.raises(TaskFailed, match="longer than 1 s"):
        patch.setattr(first, "settings", first.settings.model_copy(update={"time_limit_seconds": 1}))
        first.run(time.sleep, 1000)
    wait_for(lambda: not hung.is_running())
    assert first.start().device.startswith("cpu")


def test_workers_outlive_their_template_which_is_replaced_when_one_is_needed(workers, tmp_path):
    (first, second), [path] = workers, images.save(images.study()[:1], tmp_path)
    (dead := template_of(first)).kill()
    wait_for(lambda: have_ended([dead]))
    first.stop()
    first.start()
    assert template_of(first) != dead
    assert first.run(tasks.analyse, path) == second.run(tasks.analyse, path)
