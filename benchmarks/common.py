import os
import platform
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

HEADING = ("work", "ours", "against", "theirs", "ratio", "target")


def machine():
    info = Path("/proc/cpuinfo").read_text()
    name = next((line.split(":")[1].strip() for line in info.splitlines() if "model name" in line), platform.machine())
    return f"{name}, {len(os.sched_getaffinity(0))} cores, {'with' if '_bf16' in info else 'no'} bf16"


def seconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


@contextmanager
def peak_megabytes(process):
    """Yields a list that gets the peaks of the run's two halves, for the process and all below it."""
    samples, peaks, done = [], [], threading.Event()

    def sample():
        while not done.wait(1):
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                samples.append(sum(each.memory_full_info().pss for each in family) >> 20)

    threading.Thread(target=sample, daemon=True).start()
    yield peaks
    done.set()
    peaks += [max(half, default=0) for half in (samples[: len(samples) // 2], samples[len(samples) // 2 :])]


def row(work, ours, against, theirs, target=None):
    verdict = f"{target:g}: {'met' if ours / theirs <= target else 'MISSED'}" if target else ""
    return work, ours, against, theirs, ours / theirs, verdict


def print_table(heading, rows):
    print(f"\n| {' | '.join(heading)} |\n|{'---|' * len(heading)}")
    for row in rows:
        print(f"| {' | '.join(f'{cell:.3g}' if isinstance(cell, float) else str(cell) for cell in row)} |", flush=True)
