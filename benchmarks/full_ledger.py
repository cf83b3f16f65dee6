"""Receiving, `status` and the console with 100,000 studies in the ledger, beside an empty one. Medians, in ms."""

import tempfile
import time
from pathlib import Path

import numpy as np
import requests
from sqlalchemy import func

from benchmarks.common import machine, print_table, seconds
from benchmarks.records import PASSWORD, copy_rows, numbers
from dicomnode.ledger import credentials
from dicomnode.ledger.schema import Delivery, Event, ExamRecord, Image, NameWord, Result, Sender, StoredOutcome, Study
from tests.harness import images
from tests.harness.node import Node, peer
from tests.harness.pacs import MockPacs
from tests.harness.programs import dicomnode

STUDIES = 100_000


def fill(node):
    """Copies the one real study's rows, under other numbers, names and UIDs."""
    counter = numbers(1, STUDIES)
    n, scattered = counter.c.n, func.hex(func.randomblob(12))
    changes = {
        Study: {
            "id": Study.id + n,
            "study_uid": scattered,
            "accession": scattered,
        },
        NameWord: {"study_id": NameWord.study_id + n, "word": func.lower(scattered)},
        ExamRecord: {"study_id": ExamRecord.study_id + n, "exam_score": func.abs(func.random()) % 10_000 / 100.0},
        Sender: {"study_id": Sender.study_id + n},
        Image: {"id": Image.id + 4 * n, "study_id": Image.study_id + n, "sop_uid": scattered},
        StoredOutcome: {"image_id": StoredOutcome.image_id + 4 * n},
        Result: {"id": Result.id + 6 * n, "study_id": Result.study_id + n},
        Delivery: {"result_id": Delivery.result_id + 6 * n},
        Event: {"study_id": Event.study_id + n},
    }
    with node.ledger.write() as session:
        for table, changed in changes.items():
            copy_rows(session, table, counter, changed)
    node.ledger.forget_deleted()


def receive(node):
    study = images.study()
    elapsed = seconds(node.send, study)
    node.wait_until(study[0], "delivered")
    return elapsed


def works(node):
    browser = requests.Session()
    browser.post(f"{node.url}/login", {"user": "admin", "password": PASSWORD})

    def page(path):
        return lambda: seconds(lambda: browser.get(f"{node.url}/{path}", allow_redirects=False).raise_for_status())

    paths = (
        "",
        "studies",
        "studies?q=a",
        "studies?q=phantom",
        f"studies?q={time.strftime('%Y%m%d')}",
        "studies?trouble=true",
        "studies?order=score&unreviewed=true",
        "studies?min_score=50",
        "studies/1",
        "audit",
        "peers",
        "metrics",
    )
    return {
        "Receiving a small study": lambda: receive(node),
        "`status`": lambda: seconds(dicomnode, "status", "--config", node.config),
        **{f"`/{path}`": page(path) for path in paths},
    }


def main():
    with tempfile.TemporaryDirectory() as folder, MockPacs() as pacs:
        empty, full = nodes = [Node(Path(folder, name), [peer(pacs.port)]).start() for name in ("empty", "full")]
        try:
            for node in nodes:
                credentials.set_password(node.ledger, "benchmark", "admin", PASSWORD)
                receive(node)
            full.kill()
            fill(full)
            full.start()
            rows = []
            for (name, on_empty), on_full in zip(works(empty).items(), works(full).values(), strict=True):
                first, second = (1000 * np.median([(on_empty(), on_full()) for _ in range(9)], axis=0)).tolist()
                rows.append((name, first, second, second / first))
        finally:
            for node in nodes:
                node.kill()
    print(machine())
    print_table(("work", "empty, ms", f"{STUDIES:,} studies, ms", "ratio"), rows)


if __name__ == "__main__":
    main()
