"""Pages, `export` and `evaluate exams` with 100,000 and with a million records. Times are in seconds."""

import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil
import requests
from sqlalchemy import case, func, insert, literal, select, true

from benchmarks.common import machine, print_table, seconds
from dicomnode.ledger import credentials, drift
from dicomnode.ledger.schema import ExamRecord, WeeklySum
from tests.harness import images
from tests.harness.node import Node, peer
from tests.harness.programs import DICOMNODE

SIZES = (100_000, 1_000_000)
DEVICES, WEEKS = 20, 500
PASSWORD = "a password for this benchmark"
PAGES = (
    *(
        "studies",
        "studies?order=score&unreviewed=true",
        "exams",
        "exams?device=Device+7",
        "exams?q=nobody&device=Device+7",
    ),
    *("exams?since=2001-01-01&until=2020-01-01", "drift", "metrics", ""),
)


def numbers(first, last):
    counter = select(literal(first).label("n")).cte(recursive=True)
    return counter.union_all(select(counter.c.n + 1).where(counter.c.n < last))


def copy_rows(session, table, counter, changed, *conditions):
    columns = {column.name: column for column in table.__table__.columns if column.name != "id"} | changed
    copies = select(*columns.values()).select_from(counter).join(table, true()).where(*conditions)
    session.execute(insert(table).from_select(list(columns), copies))


def fill(node, first, last):
    """Copies of the one real record, as if purged, from twenty devices over ten years."""
    counter, scattered = numbers(first, last), func.hex(func.randomblob(16))
    n = counter.c.n
    day = func.strftime("%Y%m%d", "now", func.printf("-%d days", (SIZES[-1] - n) * 7 * WEEKS // SIZES[-1]))
    changed = {
        **{"study_id": literal(None), "study_uid": func.printf("1.2.%d", n), "day": day, "study_date": day},
        **{"accession_key": scattered, "patient_key": scattered, "device": func.printf("Device %d", n % DEVICES)},
        "exam_score": func.abs(func.random()) % 7000 / 100.0 + case((n % 97 == 0, 30), else_=0),
    }
    with node.ledger.write() as session:
        copy_rows(session, ExamRecord, counter, changed, ExamRecord.id == 1)
    node.ledger.forget_deleted()


def fill_weeks(node):
    counter = numbers(0, DEVICES * WEEKS - 1)
    week = func.date(WeeklySum.week, func.printf("-%d days", counter.c.n // DEVICES * 7))
    changed = {"device": func.printf("Device %d", counter.c.n % DEVICES), "week": week}
    changed |= {name: getattr(WeeklySum, name) * 100 for name in ("count", "total", "squares")}
    with node.ledger.write() as session:
        copy_rows(session, WeeklySum, counter, changed, WeeklySum.device == "unknown")
        assert len(drift.latest_weeks(session)) == DEVICES + 1


def command(node, *arguments):
    """Its seconds, and its peak memory in MB."""
    started, peak = time.perf_counter(), 0
    with psutil.Popen([*DICOMNODE, *arguments], cwd=node.folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss >> 20)
            time.sleep(0.02)
    assert process.returncode == 0
    return time.perf_counter() - started, peak


def figures(node, size):
    browser = requests.Session()
    browser.post(f"{node.url}/login", {"user": "admin", "password": PASSWORD})
    found = {}
    for path in PAGES:
        fetch = lambda: browser.get(f"{node.url}/{path}", allow_redirects=False).raise_for_status()  # noqa: B023, E731
        found[f"The page `/{path}`"] = median(seconds(fetch) for _ in range(7))
    outcomes = (f"1.2.{n},{'no' if n % 97 else 'yes'}\n" for n in range(size))
    (node.folder / "outcomes.csv").write_text("".join(["study_uid,cancer\n", *outcomes]))
    for name, options in (("export", ["--out", "exams.csv"]), ("evaluate exams", ["--outcomes", "outcomes.csv"])):
        found[f"`{name}`"], found[f"`{name}`, peak MB"] = command(node, *name.split(), *options)
    return found


def rows():
    with tempfile.TemporaryDirectory() as folder:
        node = Node(Path(folder), [peer(outputs=[])]).start()
        try:
            credentials.set_password(node.ledger, "benchmark", "admin", PASSWORD)
            node.send(study := images.study())
            node.wait_until(study[0], "not sent")
            fill_weeks(node)
            columns = []
            for first, last in zip((0, *SIZES), SIZES, strict=False):
                fill(node, first, last - 1)
                columns.append(figures(node, last))
        finally:
            node.kill()
    return [(name, small, columns[1][name], columns[1][name] / small) for name, small in columns[0].items()]


HEADING = ("work", *(f"{size:,} records" for size in SIZES), "ratio")

if __name__ == "__main__":
    print(machine())
    print_table(HEADING, rows())
