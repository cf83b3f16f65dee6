import os
import platform
import time
from pathlib import Path


def machine():
    info = Path("/proc/cpuinfo").read_text()
    name = next((line.split(":")[1].strip() for line in info.splitlines() if "model name" in line), platform.machine())
    return f"{name}, {len(os.sched_getaffinity(0))} cores, {'with' if '_bf16' in info else 'no'} bf16"


def seconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def print_table(heading, rows):
    print(f"\n| {' | '.join(heading)} |\n|{'---|' * len(heading)}")
    for row in rows:
        print(f"| {' | '.join(f'{cell:.3g}' if isinstance(cell, float) else str(cell) for cell in row)} |", flush=True)
