"""Kills and outages at random under load, then a calm soak. Exits with 1 if anything is lost, doubled or leaked."""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
from pydicom import uid

from benchmarks.common import print_table
from dicomnode.ledger.schema import Image
from tests.harness import images, judges, scu
from tests.harness.node import Node, peer
from tests.harness.pacs import MockPacs
from tests.harness.ports import free_port
from tests.harness.programs import wait_for

SENDERS = 8
FAULTS = ("kill the node", "kill a worker", "PACS down", "PACS aborts", "PACS busy")


class Archive:
    """A PACS that comes and goes, and remembers only what each result is about."""

    def __init__(self):
        self.port, self.results, self.fault = free_port(), defaultdict(dict), None
        self.start()

    def start(self):
        self.pacs = MockPacs(self.port)
        self.pacs.misbehave = self.store

    def store(self, event):
        if self.fault == "PACS aborts":
            event.assoc.abort()
        if self.fault:
            return 0xA700
        result = event.dataset
        about = (
            judges.library(result)
            if result.Modality == "SR"
            else {result.SourceImageSequence[0].ReferencedSOPInstanceUID}
        )
        self.results[result.StudyInstanceUID][result.SOPInstanceUID] = (result.SOPClassUID, frozenset(about))
        return 0


def send_until_acknowledged(node, sent):
    study = images.study((300, 226), ImagerPixelSpacing=[0.4, 0.4])
    unsent, deadline = study, time.monotonic() + 600
    while unsent:
        assert time.monotonic() < deadline, "the node did not come back"
        statuses = [None] * len(unsent)
        with suppress(RuntimeError), scu.association(node.port, unsent) as opened:
            for index, image in enumerate(unsent):
                statuses[index] = opened.send_c_store(image).get("Status")
        if unsent := [image for image, status in zip(unsent, statuses, strict=True) if status != 0]:
            time.sleep(0.5)
    sent[study[0].StudyInstanceUID] = {image.SOPInstanceUID for image in study}


def inject(fault, node, archive, rng):
    if fault == "kill the node":
        node.kill()
        node.start()
    elif fault == "kill a worker":
        with suppress(psutil.Error):
            rng.choice(wait_for(node.workers)).kill()
    elif fault == "PACS down":
        archive.pacs.__exit__()
        time.sleep(rng.uniform(0.2, 1.5))
        archive.start()
    else:
        archive.fault = fault
        time.sleep(rng.uniform(0.2, 1.5))
        archive.fault = None


def drain(node):
    wait_for(
        lambda: (
            time.sleep(0.5) or not any(node.api("status").json()[key] for key in ("open_studies", "waiting_objects"))
        ),
        1200,
    )


def usage(node):
    processes = [node.process, *node.process.children(recursive=True)]
    return (
        sum(process.memory_full_info().pss for process in processes) >> 20,
        sum(process.num_threads() for process in processes),
        sum(process.num_fds() for process in processes),
    )


def chaos(node, archive, sent, options):
    """Each fault strikes a moment after some studies have set out, so that it finds work in progress."""
    rng, injected = random.Random(options.seed), Counter()
    with ThreadPoolExecutor(SENDERS) as senders:
        sending = []
        for number in range(1, options.faults + 1):
            while len(sending) < options.studies * number // options.faults:
                sending.append(senders.submit(send_until_acknowledged, node, sent))
            time.sleep(rng.uniform(0, 1.5))
            inject(fault := rng.choice(FAULTS), node, archive, rng)
            injected[fault] += 1
        for future in sending:
            future.result()
    drain(node)
    print(f"{options.studies} studies from {SENDERS} senders, seed {options.seed}: {dict(injected)}", flush=True)


def soak(node, sent, image_count):
    samples = []
    for quarter in range(1, 5):
        with ThreadPoolExecutor(SENDERS) as senders:
            list(senders.map(lambda _: send_until_acknowledged(node, sent), range(image_count // 16)))
        drain(node)
        samples.append((quarter * image_count // 4, *usage(node)))
    print_table(("images", "memory, MB", "threads", "file handles"), samples)
    (_, memory, threads, handles), last = samples[0], samples[-1]
    return last[1] < 1.1 * memory and last[2] <= threads + SENDERS and last[3] <= handles + SENDERS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("seed", 1), ("studies", 500), ("faults", 100), ("soak-images", 2000)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options, archive, sent = parser.parse_args(), Archive(), {}
    with tempfile.TemporaryDirectory() as folder:
        node = Node(Path(folder), [peer(archive.port)], node={"quiet_seconds": 300}, analysis={"workers": 2}).start()
        try:
            chaos(node, archive, sent, options)
            is_flat = soak(node, sent, options.soak_images)
            troubles = Counter(orphans=len(node.orphans()), failed=len(node.rows(Image, state="failed")))
        finally:
            node.kill()
            archive.pacs.__exit__()
    for study_uid, image_uids in sent.items():
        expected = Counter({(uid.SegmentationStorage, frozenset([each])): 1 for each in image_uids})
        expected.update(
            (report, frozenset(image_uids)) for report in (uid.MammographyCADSRStorage, uid.ComprehensiveSRStorage)
        )
        received = Counter(archive.results[study_uid].values())
        troubles.update(lost=(expected - received).total(), duplicated=(received - expected).total())
    print(f"\n{len(sent)} studies in all: {dict(troubles)}; resources {'stayed flat' if is_flat else 'GREW'}")
    return troubles.total() > 0 or not is_flat


if __name__ == "__main__":
    sys.exit(main())
