"""The demo: a node and a stand-in PACS exchange a synthetic study over real DICOM."""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from sqlalchemy import select

from dicomnode.config import ENVIRONMENT_PREFIX, Config, NodeSettings, Peer
from dicomnode.demo.pacs import StandInPacs, free_port
from dicomnode.demo.study import synthetic_study
from dicomnode.errors import UserError
from dicomnode.exam.scores import scores
from dicomnode.exam.statements import notice
from dicomnode.ledger.schema import Study
from dicomnode.network.file_sender import send_files
from dicomnode.results.pictures import hanging
from dicomnode.service.exams import exam_of
from dicomnode.service.node import Node
from dicomnode.workers.template import Template

_RESULT_COUNT = 6  # a SEG for each view, and two reports
_PATIENCE_SECONDS = 60


def run_demo(out: Path, say: Callable[[str], None]) -> None:
    say("Drawing a synthetic four-view study with a mass and a cluster of calcifications in the left breast")
    (out / "images").mkdir(parents=True, exist_ok=True)
    files = []
    for image in synthetic_study():
        files.append(out / "images" / f"{image.ImageLaterality}-{image.ViewPosition}.dcm")
        image.save_as(files[-1], enforce_file_format=True)

    # Settings meant for a real node, such as its data folder, must not reach this one.
    for name in [name for name in os.environ if name.startswith(ENVIRONMENT_PREFIX) and "ANALYSIS__" not in name]:
        del os.environ[name]
    say("Starting a stand-in PACS and the node")
    with tempfile.TemporaryDirectory() as folder, StandInPacs() as pacs:
        config = Path(folder, "config.toml")
        config.write_text(
            f"[node]\nport = {free_port()}\nmin_free_mb = 50\n"
            f'[[peers]]\nae_title = "PACS"\nhost = "127.0.0.1"\nport = {pacs.port}\n'
        )
        with Node(config, Template()) as node:
            if why := node.why_not_ready():
                raise UserError(why)
            started, settings = time.perf_counter(), node.config.node
            target = Peer(ae_title=settings.ae_title, host=settings.host, port=settings.port)
            answers = [answer for _, answer in send_files(Config(node=NodeSettings(ae_title="PACS")), target, files)]
            if any(each.outcome != "stored" for each in answers) or not pacs.wait_for(_RESULT_COUNT, _PATIENCE_SECONDS):
                raise UserError(f"the results did not come back. {' '.join({each.detail for each in answers})}")
            say(f"The PACS sent 4 images, and had {_RESULT_COUNT} results after {time.perf_counter() - started:.1f} s")
            with node.ledger.read() as session:
                study = session.scalars(select(Study)).one()
                exam = exam_of(study, node.ledger.files)
            hanging(exam).save(out / "overview.png")

    (out / "results").mkdir(exist_ok=True)
    for result in pacs.received:
        name = result.SeriesDescription.split(" (")[0].split(",")[0].replace(" ", "-")
        result.save_as(out / "results" / f"{name}.dcm", enforce_file_format=True)
    for mark in exam.marks():
        say(f"  {mark.view.name} {mark.marking.label.lower()} {mark.caption}")
    say(f"  Exam {scores(exam).words}, breast composition {exam.density}")
    say(f"See {out / 'overview.png'}; the DICOM results are in {out / 'results'}")
    say(notice(exam.searches))
