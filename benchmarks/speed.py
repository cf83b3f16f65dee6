"""The node beside Orthanc and DCMTK on the same studies. Times are medians, in seconds."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import median

import numpy as np
import psutil
import requests
from pydicom import uid

from benchmarks import networks, parts, records
from benchmarks.common import HEADING, machine, peak_megabytes, print_table, row, seconds
from benchmarks.studies import ARE_REAL, EXAMS, LARGE, SMALL, USUAL, drawn
from dicomnode.ledger.schema import Delivery
from dicomnode.workers.pool import usable_cores
from tests.harness import images
from tests.harness.node import Node, peer
from tests.harness.pacs import Orthanc
from tests.harness.ports import free_port
from tests.harness.programs import DICOMNODE, dicomnode, run, server, wait_for

TOKEN = "for-this-benchmark-only"
BACKLOG = 100
ANALYSED = 100
COMPRESSED = {
    "lossless JPEG": (uid.JPEGLosslessSV1, "-xs"),
    "JPEG-LS": (uid.JPEGLSLossless, "-xt"),
    "JPEG 2000": (uid.JPEG2000Lossless, "-xv"),
}


class Bench(ExitStack):
    def __init__(self):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.archive_port = free_port()
        self.returned = self.folder / "returned"
        self.returned.mkdir()
        self.enter_context(server("storescp", "-od", self.returned, self.archive_port, port=self.archive_port))
        self.orthanc = self.enter_context(Orthanc(self.folder / "orthanc").running())
        self.node = Node(
            self.folder / "node",
            [peer(self.archive_port, token=TOKEN)],
            analysis={"workers": usable_cores(), "device": "auto"},
        )
        self.node.settings["node"]["quiet_seconds"] = 30
        self.node.set_peers(self.node.peers)
        self.callback(self.node.start().kill)

    def study(self, index, shape=USUAL, syntax=uid.ExplicitVRLittleEndian):
        study, study_uid = drawn(shape, index % EXAMS, syntax), uid.generate_uid()
        for image in study:
            image.StudyInstanceUID, image.SOPInstanceUID = study_uid, uid.generate_uid()
        return images.save(study, self.folder / "studies")

    def store(self, port, files, *options):
        run(
            "storescu",
            *options,
            "-aet",
            "PACS",
            "-aec",
            "MAMMOCAD",
            "127.0.0.1",
            port,
            *files,
            env={"TCP_NODELAY": "1"},
        )

    def until_delivered(self, count, work, *arguments):
        """From the start of the work to the archive's answer for the last of so many results."""
        for path in self.returned.iterdir():
            path.unlink()
        os.sync()
        started = time.time()
        work(*arguments)
        wait_for(lambda: len(os.listdir(self.returned)) == count, 600)  # noqa: PTH208
        wait_for(lambda: not self.node.rows(Delivery, state="waiting"))
        return max(delivery.ended_at for delivery in self.node.rows(Delivery)) - started

    def round_trips(self, shape=USUAL, syntax=uid.ExplicitVRLittleEndian, options=(), results=6, studies=EXAMS):
        """Ours, and Orthanc only storing."""
        ours, theirs = [], []
        for index in range(studies):
            files = self.study(index, shape, syntax)
            ours.append(self.until_delivered(results, self.store, self.node.port, files, *options))
            theirs.append(seconds(self.store, self.orthanc.port, files, *options))
            shutil.rmtree(self.folder / "studies")
        return median(ours), median(theirs)

    def receiving(self):
        """With the workers paused: ours, Orthanc, and storescp, which does not fsync. Then storescp's CPU time."""
        times = []

        def receive_all():
            for worker in (workers := self.node.workers()):
                worker.suspend()
            for index in range(EXAMS):
                files = self.study(index)
                os.sync()
                times.append(
                    [seconds(self.store, port, files) for port in (self.node.port, self.orthanc.port, scp_port)]
                )
            for worker in workers:
                worker.resume()

        (self.folder / "scp").mkdir()
        with server("storescp", "-od", self.folder / "scp", scp_port := free_port(), port=scp_port) as storescp:
            before = core_seconds(storescp.pid)
            self.until_delivered(6 * EXAMS, receive_all)
            used = (core_seconds(storescp.pid) - before) / EXAMS
        shutil.rmtree(self.folder / "studies")
        return *np.median(times, axis=0).tolist(), used

    def backlog(self, count):
        """Seconds a study, and the node's peak memory in each half of the run."""
        studies = [self.study(index) for index in range(count)]
        with ThreadPoolExecutor(8) as senders, peak_megabytes(self.node.process) as peaks:
            send_all = lambda: list(senders.map(lambda files: self.store(self.node.port, files), studies))  # noqa: E731
            each = self.until_delivered(6 * count, send_all) / count
        shutil.rmtree(self.folder / "studies")
        return each, peaks

    def analyze(self, indices, shape):
        for index in indices:
            self.study(index, shape)
        os.sync()
        command = [*DICOMNODE, "analyze", self.folder / "studies", "--out", self.folder / "analysed"]
        with psutil.Popen(command, stdout=subprocess.DEVNULL) as process, peak_megabytes(process) as peaks:
            each = seconds(process.wait) / len(indices)
        assert process.returncode == 0
        shutil.rmtree(self.folder / "studies")
        return each, peaks

    def web_round_trip(self, index):
        """STOW-RS in, DICOM out."""
        parts = (
            b"--b\r\nContent-Type: application/dicom\r\n\r\n" + path.read_bytes() + b"\r\n"
            for path in self.study(index)
        )
        kind = 'multipart/related; type="application/dicom"; boundary=b'
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": kind}
        post = partial(
            requests.post, f"{self.node.url}/dicom-web/studies", b"".join([*parts, b"--b--"]), headers=headers
        )
        shutil.rmtree(self.folder / "studies")
        return self.until_delivered(6, post)


def core_seconds(pid):
    return sum(psutil.Process(pid).cpu_times()[:2])


def target_rows(bench, times):
    """`times` gets those that later rows compare with."""
    bench.round_trips(studies=1)
    times["usual"], times["Orthanc"] = usual, orthanc = bench.round_trips()
    yield row("Round trip", usual, "Orthanc storing", orthanc, 1.25)
    ours, theirs, storescp, storescps_cpu = bench.receiving()
    yield row("Receiving alone, with fsync", ours, "Orthanc storing", theirs)
    yield row("The same", ours, "storescp, with no fsync", storescp)
    yield row(
        "`analyze` of one study from cold",
        median(bench.analyze([index], USUAL)[0] for index in range(EXAMS)),
        "Orthanc storing",
        orthanc,
        3.5,
    )
    count, before = BACKLOG // (5 if "--quick" in sys.argv else 1), core_seconds(bench.node.process.pid)
    each, peaks = bench.backlog(count)
    own = (core_seconds(bench.node.process.pid) - before) / count
    yield row(f"A study in a backlog of {count} from 8 senders", each, "one alone", usual, 1)
    if "cuda" in bench.node.api("status").json()["device"]:
        yield row("The same", each, "the goal for an H100", 0.1, 1)
    yield row("Its core seconds in the node's own process", own, "storescp's", storescps_cpu, 1.3)
    yield row("Peak memory of the node and its workers, MB", max(peaks), "the target", 900, 1)
    yield row("The same in the second half", peaks[1], "in the first", peaks[0], 1.1)


def further_rows(bench, times):
    usual = times["usual"]
    by_shape = {shape: bench.round_trips(shape) for shape in (SMALL, LARGE)}
    for (rows, columns), (ours, theirs) in by_shape.items():
        yield row(f"Round trip, {columns} x {rows}", ours, "Orthanc storing", theirs)
    for name, (syntax, option) in COMPRESSED.items():
        ours, _ = bench.round_trips(USUAL, syntax, [option])
        yield row(f"Round trip, {name}", ours, "uncompressed", usual)
        drawn.cache_clear()
    yield row("Round trip, in by STOW-RS", median(map(bench.web_round_trip, range(EXAMS))), "in by C-STORE", usual)
    each, peaks = bench.analyze(range(ANALYSED), SMALL)
    yield row(
        f"A study in `analyze` of {ANALYSED}, 1914 x 2294, with pictures", each, "its round trip", by_shape[SMALL][0]
    )
    yield row("Its peak memory in the second half, MB", peaks[1], "in the first", peaks[0], 1.1)
    for command in (["--help"], ["status", "--config", bench.node.config]):
        yield row(f"`{command[0]}`", median(seconds(dicomnode, *command) for _ in range(5)), "the target", 0.5, 1)
    yield from parts.viewer_rows(bench)
    for output, count in (("cad_sr", 1), ("gsps", 1), ("capture", 1)):
        bench.node.apply_peers([peer(bench.archive_port, outputs=[output])])
        ours, _ = bench.round_trips(results=count)
        yield row(f"Round trip, `{output}` alone", ours, "default outputs", usual)


if __name__ == "__main__":
    print(machine(), "; real images" if ARE_REAL else "; synthetic images", sep="")
    with Bench() as running:
        print_table(HEADING, target_rows(running, first_times := {}))
        if "--quick" in sys.argv:
            sys.exit()
        print_table(HEADING, further_rows(running, first_times))
    print_table(HEADING, chain(networks.rows(), parts.training_rows()))
    print_table(records.HEADING, records.rows())
