"""A real `dask scheduler` and `dask worker` processes on loopback, with mutual TLS."""

import os
import subprocess
import sys
from contextlib import suppress

import psutil

from tests.harness.certificates import certificate
from tests.harness.ports import free_port
from tests.harness.programs import is_listening, wait_for


class Dask:
    def __init__(self, folder):
        self.folder, self.port, self.processes = folder, free_port(), []
        self.address = f"tls://127.0.0.1:{self.port}"
        self.certificate, self.key = certificate(folder, "cluster")
        self.settings = {
            "cluster": self.address,
            "cluster_certificate": self.certificate,
            "cluster_private_key": self.key,
            "cluster_trusted": self.certificate,
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill(*self.processes)

    def scheduler(self):
        process = self._start("scheduler", "--port", self.port, "--dashboard-address", "127.0.0.1:0")
        wait_for(lambda: is_listening(self.port))
        return process

    def worker(self, models=None, **environment):
        """Without a nanny, so that a kill lasts."""
        before = self.log().count("Registered to")
        environment |= {"DICOMNODE_ANALYSIS__MODELS": str(models)} if models else {}
        options = (
            "--nthreads",
            1,
            "--no-nanny",
            "--dashboard-address",
            "127.0.0.1:0",
            "--local-directory",
            self.folder,
        )
        process = self._start("worker", self.address, *options, **environment)
        wait_for(lambda: self.log().count("Registered to") > before, 120)
        return process

    def kill(self, *processes):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
            process.wait()

    def log(self):
        return (self.folder / "dask.log").read_text()

    def _start(self, *arguments, **environment):
        tls = ("--tls-ca-file", self.certificate, "--tls-cert", self.certificate, "--tls-key", self.key)
        command = [sys.executable, "-m", "dask", *map(str, arguments), "--host", "127.0.0.1", "--no-dashboard", *tls]
        environment = os.environ | {"OMP_NUM_THREADS": "1", "DICOMNODE_ANALYSIS__DEVICE": "cpu"} | environment
        with (self.folder / "dask.log").open("a") as log:
            self.processes.append(psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT, env=environment))
        return self.processes[-1]
