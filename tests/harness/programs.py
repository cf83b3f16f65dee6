"""Outside programs, and waiting for things."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest

# pynetdicom installs commands with the same names as DCMTK's.
_SYSTEM_PATH = os.pathsep.join(("/usr/bin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin"))
DICOMNODE = [sys.executable, "-m", "dicomnode"]


def missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def program(name):
    return shutil.which(name, path=_SYSTEM_PATH) or missing(name)


def run(name, *arguments, check=True, **options):
    done = subprocess.run(
        [program(name), *map(str, arguments)], capture_output=True, text=True, errors="replace", timeout=120, **options
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def dicomnode(*arguments, **options):
    done = subprocess.run([*DICOMNODE, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.03)
    return value


def have_ended(processes):
    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, processes))


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def server(name, *arguments, port, log=subprocess.DEVNULL):
    # DCMTK, and Orthanc with it, otherwise leaves Nagle's algorithm on.
    environment = os.environ | {"TCP_NODELAY": "1"}
    with subprocess.Popen([program(name), *map(str, arguments)], stdout=log, stderr=log, env=environment) as process:
        try:
            wait_for(lambda: process.poll() is not None or is_listening(port))
            assert process.poll() is None, f"{name} did not start"
            yield process
        finally:
            process.kill()
