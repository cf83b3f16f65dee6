"""The node beside Orthanc and DCMTK on the same studies. Times are medians, in seconds."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from itertools import chain
from pathlib import Path
from statistics import median

import numpy as np
import psutil
import requests
from pydicom import uid

from benchmarks import networks
from benchmarks.common import HEADING, machine, peak_megabytes, print_table, row, seconds
from dicomnode.demo.study import synthetic_study
from dicomnode.ledger.schema import Delivery
from dicomnode.reading.decoders import stored_pixels
from dicomnode.workers.pool import usable_cores
from tests.harness import images
from tests.harness.node import Node, peer
from tests.harness.pacs import Orthanc
from tests.harness.ports import free_port
from tests.harness.programs import DICOMNODE, dicomnode, run, server, wait_for

USUAL = (4096, 3328)
TOKEN = "for-this-benchmark-only"
STUDIES = 5
SMALL = (2294, 1914)
BACKLOG = 100
ANALYSED = 250
COMPRESSED = {
    "lossless JPEG": (uid.JPEGLosslessSV1, "-xs"),
    "JPEG-LS": (uid.JPEGLSLossless, "-xt"),
    "JPEG 2000": (uid.JPEG2000Lossless, "-xv"),
}


@cache
def drawn(shape, seed, syntax):
    """With noise in every pixel of the breast, so that it compresses as a real image does."""
    study, rng = synthetic_study(shape, seed), np.random.default_rng(seed)
    noisy = [
        (each := images.pixels(image)) + rng.integers(24, size=shape, dtype=np.uint16) * (each > 0) for image in study
    ]
    return [
        images.encoded(images.with_pixels(image, values.clip(0, 4095)), syntax)
        for image, values in zip(study, noisy, strict=True)
    ]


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
        study, study_uid = drawn(shape, index % 2, syntax), uid.generate_uid()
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

    def round_trips(self, shape=USUAL, syntax=uid.ExplicitVRLittleEndian, options=(), results=6, studies=STUDIES):
        """Ours, and Orthanc only storing."""
        ours, theirs = [], []
        for index in range(studies):
            files = self.study(index, shape, syntax)
            ours.append(self.until_delivered(results, self.store, self.node.port, files, *options))
            theirs.append(seconds(self.store, self.orthanc.port, files, *options))
            shutil.rmtree(self.folder / "studies")
        return median(ours), median(theirs)

    def receiving(self):
        """With the workers paused: ours, Orthanc, and storescp, which does not fsync."""
        times = []

        def receive_all():
            for worker in (workers := self.node.workers()):
                worker.suspend()
            for index in range(STUDIES):
                files = self.study(index)
                os.sync()
                times.append(
                    [seconds(self.store, port, files) for port in (self.node.port, self.orthanc.port, port_of_scp)]
                )
            for worker in workers:
                worker.resume()

        (self.folder / "scp").mkdir()
        with server("storescp", "-od", self.folder / "scp", port_of_scp := free_port(), port=port_of_scp):
            self.until_delivered(6 * STUDIES, receive_all)
        return np.median(times, axis=0).tolist()

    def backlog(self):
        """Seconds a study, and the node's peak memory in each half of the run."""
        studies = [self.study(index) for index in range(BACKLOG)]
        with ThreadPoolExecutor(8) as senders, peak_megabytes(self.node.process) as peaks:
            send_all = lambda: list(senders.map(lambda files: self.store(self.node.port, files), studies))  # noqa: E731
            each = self.until_delivered(6 * BACKLOG, send_all) / BACKLOG
        shutil.rmtree(self.folder / "studies")
        return each, peaks

    def analyze(self, count, shape):
        for index in range(count):
            self.study(index, shape)
        os.sync()
        command = [*DICOMNODE, "analyze", self.folder / "studies", "--out", self.folder / "analysed"]
        with psutil.Popen(command, stdout=subprocess.DEVNULL) as process, peak_megabytes(process) as peaks:
            each = seconds(process.wait) / count
        assert process.returncode == 0
        shutil.rmtree(self.folder / "studies")
        return each, peaks

    def web_round_trip(self):
        """STOW-RS in, DICOM out."""
        parts = (
            b"--b\r\nContent-Type: application/dicom\r\n\r\n" + path.read_bytes() + b"\r\n" for path in self.study(0)
        )
        kind = 'multipart/related; type="application/dicom"; boundary=b'
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": kind}
        post = partial(
            requests.post, f"{self.node.url}/dicom-web/studies", b"".join([*parts, b"--b--"]), headers=headers
        )
        shutil.rmtree(self.folder / "studies")
        return self.until_delivered(6, post)


def round_trip_rows(bench):
    bench.round_trips(studies=1)
    usual, orthanc = bench.round_trips()
    yield row("Round trip, 3328 x 4096", usual, "Orthanc storing", orthanc, 1.5)
    ours, orthanc, storescp = bench.receiving()
    yield row("Receiving, with fsync", ours, "Orthanc", orthanc, 0.5)
    yield row("Receiving, with fsync", ours, "storescp, no fsync", storescp)
    for command in (["--help"], ["status", "--config", bench.node.config]):
        yield row(f"`{command[0]}`", median(seconds(dicomnode, *command) for _ in range(5)), "the goal", 0.5, 1)
    if "--quick" in sys.argv:
        return
    by_shape = {shape: bench.round_trips(shape, studies=3) for shape in (SMALL, (5355, 4915))}
    for (rows, columns), (ours, theirs) in by_shape.items():
        yield row(f"Round trip, {columns} x {rows}", ours, "Orthanc storing", theirs)
    for name, (syntax, option) in COMPRESSED.items():
        decoding = sum(seconds(stored_pixels, image) for image in drawn(USUAL, 0, syntax)) / usable_cores()
        ours, _ = bench.round_trips(USUAL, syntax, [option], studies=3)
        yield row(f"Round trip, {name}", ours, "uncompressed + 1.2 x decoding", usual + 1.2 * decoding, 1)
    yield row("Round trip, in by STOW-RS", median(bench.web_round_trip() for _ in range(3)), "in by C-STORE", usual)

    before = sum(bench.node.process.cpu_times()[:2])
    each, peaks = bench.backlog()
    own = (sum(bench.node.process.cpu_times()[:2]) - before) / BACKLOG
    yield row(f"A study in a backlog of {BACKLOG} from 8 senders", each, "one study", usual, 1)
    yield row("Its CPU time in the node's own process", own, "that of all cores", each * usable_cores())
    yield from memory_rows(peaks)
    (one, _), (each, peaks) = bench.analyze(1, SMALL), bench.analyze(ANALYSED, SMALL)
    yield row(f"A study in `analyze` of {4 * ANALYSED:,} images, 1914 x 2294", each, "one study", one, 1)
    yield row("The same", each, "one study's round trip", by_shape[SMALL][0])
    yield from memory_rows(peaks)

    for output, count in (("cad_sr", 1), ("measurement_sr", 1), ("seg", 4), ("gsps", 1), ("capture", 1)):
        bench.node.apply_peers([peer(bench.archive_port, outputs=[output])])
        ours, _ = bench.round_trips(results=count, studies=3)
        yield row(f"Round trip, `{output}` alone", ours, "default outputs", usual)


def memory_rows(peaks):
    yield row("Its peak memory, MB", max(peaks), "the goal", 2000, 1)
    yield row("Its peak memory in the second half, MB", peaks[1], "in the first", peaks[0], 1.1)


if __name__ == "__main__":
    print(machine())
    with Bench() as running:
        print_table(HEADING, chain(round_trip_rows(running), networks.rows()))
