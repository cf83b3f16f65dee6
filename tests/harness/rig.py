"""The node's service in this process, driven step by step, with a clock of its own and no networks or sockets."""

import io
import pickle
import time
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pydicom
from pydicom import uid
from sqlalchemy import select

from dicomnode.config import Config
from dicomnode.demo.study import wrap
from dicomnode.errors import NotAnalysable
from dicomnode.exam.assembly import Exam
from dicomnode.exam.statements import statements, summary_code
from dicomnode.exam.views import STANDARD_VIEWS
from dicomnode.ledger import queries
from dicomnode.ledger.database import Ledger
from dicomnode.ledger.schema import Study
from dicomnode.ledger.status import status_of
from dicomnode.network.sending import Answer
from dicomnode.service import actions, outbox, retention
from dicomnode.service.intake import Intake
from dicomnode.service.jobs import next_job
from dicomnode.workers import tasks
from tests.harness import images, views
from tests.harness.node import peer

UNREADABLE, NORMAL, FAINT, CLEAR = range(4)  # what the stand-in for the networks makes of an image of this one value
_FINDINGS = {NORMAL: [], FAINT: [views.candidate(0.55, (80, 100))], CLEAR: [views.candidate(0.9, (82, 108))]}


def filled(image, value):
    return images.with_pixels(image, np.full((32, 32), value, np.uint16))


@cache
def _blank(side, view):
    return wrap(np.zeros((32, 32)), (0.4, 0.4), side, view, "1")


def tiny_study(**attributes):
    """The left breast has a mass."""
    attributes.setdefault("StudyInstanceUID", uid.generate_uid())
    blanks = [images.another(_blank(*position), **attributes) for position in STANDARD_VIEWS]
    return [filled(image, CLEAR if image.ImageLaterality == "L" else NORMAL) for image in blanks]


@dataclass
class Received:
    kind: str
    exam: Exam
    sop_uid: str
    predecessors: list[str]

    @property
    def library(self):
        return {view.uid for view in self.exam.views}

    @property
    def text(self):
        return " ".join(statements(self.exam))

    @property
    def code(self):
        return summary_code(self.exam, bool(self.exam.marks())).value

    @property
    def patient(self):
        return self.exam.views[0].header.PatientID


class _Worker:
    info = None

    def run(self, task, *arguments):
        if task is tasks.write_stored_result:
            stored, kind, sop_uid, _, path, predecessors = arguments
            exam = stored.assembled()
            return path.write_bytes(bytes(128) + b"DICM" + pickle.dumps(Received(kind, exam, sop_uid, predecessors)))
        if not arguments[0].exists() or (value := int(pydicom.dcmread(arguments[0]).pixel_array[0, 0])) == UNREADABLE:
            raise NotAnalysable("it is unreadable")
        found = views.outcomes(*_FINDINGS[value])
        found["masses"].facts["value"] = value
        return tasks.Analysed(found, str(value))


class Rig:
    def __init__(self, folder, peers=None):
        self.folder, self.seconds, self.received = folder, 0.0, {}
        self.config = Config(node={"data_dir": folder, "min_free_mb": 0}, peers=peers or [peer(1)])
        clock = SimpleNamespace(time=time.time, monotonic=lambda: self.seconds)
        modules = ("service.intake", "service.outbox", "ledger.transitions")
        self._patches = [patch(f"dicomnode.{module}.time", clock) for module in modules]

    def __enter__(self):
        for each in self._patches:
            each.start()
        self._start()
        return self

    def __exit__(self, *_):
        self.ledger.engine.dispose()
        for each in self._patches:
            each.stop()

    def restart(self):
        self.ledger.engine.dispose()
        self._start()

    def set_peers(self, *peers):
        self.config = self.config.model_copy(update={"peers": Config(peers=peers).peers})
        outbox.follow_peers(self.ledger, self.config)

    def begin(self, title="PACS"):
        return self.intake.begin(title, self.config.peer(title))

    def spool(self, transfer, image, problem=None):
        """The object has arrived, but is not yet stored."""
        image.save_as(buffer := io.BytesIO(), enforce_file_format=True)
        spool = self.intake.spool(transfer)
        spool.problem = problem
        spool.write(buffer.getvalue())
        return spool

    def send(self, objects, title="PACS", problem=None):
        transfer = self.begin(title)
        statuses = [self.intake.store(transfer, self.spool(transfer, each, problem)).status for each in objects]
        self.intake.end(transfer)
        return statuses

    def wait(self, seconds):
        self.seconds += seconds
        self.intake.close_complete_studies()

    def work(self, most=1000):
        for _ in range(most):
            with self.ledger.read() as session:
                if not (job := next_job(session, ())):
                    return
            job.run(self.ledger, lambda: self.config, _Worker())

    def deliver(self, title="PACS", outcome="stored", most=1000, meanwhile=lambda: None):
        for _ in range(most):
            if not self.config.peer(title) or not (parcel := outbox.take_parcel(self.ledger, self.config, title)):
                return
            result = pickle.loads(parcel.path.read_bytes()[132:])
            meanwhile()
            if outcome in ("stored", "lost"):  # an answer that is lost may have been a yes
                self.received.setdefault(title, []).append(result)
            outbox.record_answer(self.ledger, self.config.node, parcel, Answer(outcome, outcome), None)

    def run(self, seconds=0):
        """All the work that is due after so long."""
        for step in (0, seconds):
            self.wait(step)
            for _ in range(2):  # a damaged file is found on sending, and a correction in doubt by its analysis
                self.work()
                for each in self.config.peers:
                    self.deliver(each.ae_title)
        return self

    def finish(self):
        return self.run(self.config.node.quiet_seconds)

    def purge(self):
        retention.purge_old(self.ledger, self.config.node.model_copy(update={"keep_days": -1}))

    def act(self, action):
        with self.ledger.write() as session:
            context = {"retry": (), "resend": (self.ledger, self.config)}.get(action, (self.ledger,))
            studies = session.scalars(select(Study)).all()
            return sum(getattr(actions, action)(session, *context, study, "test") or 0 for study in studies)

    def reports(self, title="PACS"):
        return [each for each in self.received.get(title, []) if each.kind == "cad_sr"]

    def count(self, title="PACS"):
        return len(self.received.get(title, []))

    def progress(self):
        with self.ledger.read() as session:
            return [queries.progress(study) for study in session.scalars(select(Study))]

    def rows(self, table, **where):
        with self.ledger.read() as session:
            return session.scalars(select(table).filter_by(**where)).all()

    def alerts(self):
        return " ".join(alert for alert in status_of(self.ledger, self.config).alerts if "not running" not in alert)

    def _start(self):
        self.ledger = Ledger(self.folder)
        retention.remove_orphans(self.ledger)
        self.intake = Intake(self.ledger, lambda: self.config, lambda: None)
        outbox.resume(self.ledger, self.config.node)
        outbox.follow_peers(self.ledger, self.config)
