"""The node beside Orthanc and DCMTK on the same studies. Times are medians, in seconds."""

import os
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from itertools import chain
from operator import call
from pathlib import Path
from statistics import median

import numpy as np
import psutil
from pydicom import uid

from benchmarks.common import machine, print_table, seconds
from dicomnode.demo.study import synthetic_study
from dicomnode.ledger.schema import Delivery
from dicomnode.reading.decoders import stored_pixels
from tests.harness import images
from tests.harness.node import Node, peer
from tests.harness.pacs import Orthanc
from tests.harness.ports import free_port
from tests.harness.programs import dicomnode, run, server, wait_for

USUAL = (4096, 3328)
STUDIES = 5
BACKLOG = 40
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
            self.folder / "node", [peer(self.archive_port)], analysis={"workers": len(os.sched_getaffinity(0))}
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
        studies = [self.study(index) for index in range(BACKLOG)]
        with ThreadPoolExecutor(8) as senders:
            send_all = lambda: list(senders.map(lambda files: self.store(self.node.port, files), studies))  # noqa: E731
            each = self.until_delivered(6 * BACKLOG, send_all) / BACKLOG
        processes = [self.node.process, *self.node.process.children()]
        return each, sum(psutil.Process(process.pid).memory_full_info().pss for process in processes) / 2**20


def row(work, ours, against, theirs):
    return work, ours, against, theirs, ours / theirs


def round_trip_rows(bench):
    bench.round_trips(studies=1)
    usual, orthanc = bench.round_trips()
    yield row("Round trip, 3328 x 4096", usual, "Orthanc storing", orthanc)
    ours, orthanc, storescp = bench.receiving()
    yield row("Receiving, with fsync", ours, "Orthanc", orthanc)
    yield row("Receiving, with fsync", ours, "storescp, no fsync", storescp)
    if "--quick" in sys.argv:
        return
    for shape in ((2294, 1914), (5355, 4915)):
        ours, theirs = bench.round_trips(shape, studies=3)
        yield row(f"Round trip, {shape[1]} x {shape[0]}", ours, "Orthanc storing", theirs)
    for name, (syntax, option) in COMPRESSED.items():
        decoding = sum(seconds(stored_pixels, image) for image in drawn(USUAL, 0, syntax)) / len(
            os.sched_getaffinity(0)
        )
        ours, _ = bench.round_trips(USUAL, syntax, [option], studies=3)
        yield row(f"Round trip, {name}", ours, "uncompressed + 1.2 x decoding", usual + 1.2 * decoding)
    each, megabytes = bench.backlog()
    yield row(f"A study in a backlog of {BACKLOG} from 8 senders ({megabytes:.0f} MB in all)", each, "one study", usual)
    analysed = seconds(dicomnode, "analyze", bench.folder / "studies", "--out", bench.folder / "analysed") / BACKLOG
    yield row(f"A study in `analyze` of {BACKLOG}, with pictures", analysed, "one study", usual)
    for output, count in (("cad_sr", 1), ("seg", 4), ("gsps", 1), ("capture", 1)):
        bench.node.apply_peers([peer(bench.archive_port, outputs=[output])])
        yield row(
            f"Round trip, `{output}` alone", bench.round_trips(results=count, studies=3)[0], "default outputs", usual
        )
    for command in (["--help"], ["status", "--config", bench.node.config]):
        yield row(f"`{command[0]}`", median(seconds(dicomnode, *command) for _ in range(5)), "the goal", 0.5)


def network_row():
    import torch

    from dicomnode.detection.detector import Detector
    from dicomnode.detection.inference import load_network
    from dicomnode.detection.model_files import ModelFiles

    torch.set_num_threads(1)
    detector, breast = Detector(device="cpu"), np.zeros((512, 320), np.float32)
    lesion, pectoral = (load_network(ModelFiles.read(None, task)).eval() for task in ("lesion", "pectoral"))

    @torch.no_grad()
    def plain():
        for _ in range(1 + detector.lesion.settings.flip_average):
            lesion(torch.zeros(1, 1, *breast.shape))
        pectoral(torch.zeros(1, 1, *detector.pectoral.settings.input_size))

    def ours():
        detector.lesion.logits(breast), detector.pectoral.logits(breast)

    times = np.median([[seconds(ours), seconds(plain)] for _ in range(9)], axis=0).tolist()
    return row("Both networks, one core", times[0], "plain fp32 PyTorch", times[1])


if __name__ == "__main__":
    print(machine())
    with Bench() as running:
        print_table(
            ("work", "ours, s", "against", "theirs, s", "ratio"),
            chain(round_trip_rows(running), map(call, [network_row])),
        )
