"""CPU seconds of each stage of a four-view study, on one core, for sizing a deployment."""

import pickle
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median
from types import SimpleNamespace

import cv2
from pydicom import uid

from benchmarks.common import machine, print_table
from benchmarks.studies import USUAL, drawn
from dicomnode.findings import DEFAULT_POINT
from dicomnode.kinds import DEFAULT_OUTPUTS
from dicomnode.offline.studies import examine, survey
from dicomnode.results.parts import parts
from dicomnode.workers import tasks
from dicomnode.workers.process import Process
from tests.harness import images


def stages(folder, finder):
    spent, models = Counter(), finder.models

    def timed(stage, work, *arguments):
        started = time.process_time()
        result = work(*arguments)
        spent[stage] += time.process_time() - started
        return result

    def find(prepared):
        spent["MB that a cluster is sent"] += len(pickle.dumps(prepared)) / 1e6
        return timed("finding", finder.find, prepared)

    def analyse(path, spacing):
        timed_finder = SimpleNamespace(models=models, find=find)
        return timed("reading and preparing", tasks.analyse_with, timed_finder, path, spacing).outcomes

    [study] = survey(sorted((folder / "study").iterdir())).studies
    exam = examine(study, analyse, DEFAULT_POINT, models.version)
    spent["reading and preparing"] -= spent["finding"]
    for kind in DEFAULT_OUTPUTS:
        for part in range(len(parts(kind, exam))):
            timed("writing results", tasks.write_result, exam, kind, uid.generate_uid(), part, folder / "result")
    return spent


def medians():
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as name:
        images.save(drawn(USUAL, 0), Path(name, "study"))
        runs = [stages(Path(name), tasks.on_cpu(None, 1)) for _ in range(5)]
    return [(stage, median(run[stage] for run in runs)) for stage in runs[0]]


if __name__ == "__main__":
    from benchmarks.stages import medians as under_its_own_name  # by which the worker can import it

    print(machine())
    worker = Process()
    worker.start()
    print_table(("stage", "a study"), worker.run(under_its_own_name))
    worker.stop()
