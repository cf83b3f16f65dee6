"""Whatever happens to a study, and in whatever order, each peer ends up with its true report, and that one last."""

import shutil
import tempfile
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from pydicom import uid

from dicomnode.errors import UserError
from dicomnode.ledger.schema import Image, Result, Study
from tests.harness import images
from tests.harness.node import peer
from tests.harness.rig import CLEAR, FAINT, NORMAL, UNREADABLE, Rig, filled, tiny_study

VIEWS = tiny_study()
VIEWS.append(images.another(VIEWS[images.L_CC]))
UIDS = [view.SOPInstanceUID for view in VIEWS]
TITLES = ("PACS", "SECOND")
USUAL = ["cad_sr", "seg"]

views = st.integers(0, len(VIEWS) - 1)
titles = st.sampled_from(TITLES)


@cache
def version(index, value, syntax=uid.ExplicitVRLittleEndian):
    return images.encoded(filled(VIEWS[index], value), syntax)


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.cleanup, folder = ExitStack(), Path(tempfile.mkdtemp())
        self.cleanup.callback(shutil.rmtree, folder)
        self.outputs = dict.fromkeys(TITLES, USUAL)  # None for a mistyped title
        self.rig = self.cleanup.enter_context(Rig(folder, self._peers()))
        self.values = dict(enumerate([NORMAL, FAINT, NORMAL, CLEAR, CLEAR]))  # as the senders have them
        self.on_node, self.rejected, self.senders, self.silenced = set(), set(), set(), set()

    @initialize(count=st.integers(1, 4))
    def begin(self, count):
        self.arrive(list(range(count)), "PACS", False)

    @rule(indices=st.lists(views, min_size=1, max_size=5), title=titles, is_packed=st.booleans())
    def arrive(self, indices, title, is_packed):
        """New views and repeats alike."""
        if self.outputs[title] is not None:
            syntax = uid.JPEGLSLossless if is_packed else uid.ExplicitVRLittleEndian
            assert not any(self.rig.send([version(each, self.values[each], syntax) for each in indices], title))
            self.on_node.update(indices)
            self.senders.add(title)

    @precondition(lambda self: self.outputs["PACS"] is not None)
    @rule(index=views, value=st.sampled_from([UNREADABLE, NORMAL, FAINT, CLEAR]))
    def correct_or_fail(self, index, value):
        self.values[index] = value
        self.arrive([index], "PACS", False)

    @precondition(lambda self: self.outputs["PACS"] is not None)
    @rule(index=views)
    def reject(self, index):
        self.rig.send([images.rejection_note(VIEWS[index])])
        self.rejected.add(index)

    @rule(title=titles, outputs=st.sampled_from([USUAL, [], ["cad_sr"], None]))
    def edit_peers(self, title, outputs):
        self.outputs[title] = outputs
        self.silenced.update([title] if outputs == [] else [])
        self.rig.set_peers(*self._peers())

    @rule(seconds=st.sampled_from([0, 5, 150]), jobs=st.sampled_from([1, 5, 100]))
    def work(self, seconds, jobs):
        self.rig.wait(seconds)
        self.rig.work(jobs)

    @rule(title=titles, outcome=st.sampled_from(["stored", "busy", "refused", "lost"]), most=st.sampled_from([1, 20]))
    def deliver(self, title, outcome, most):
        before = self.rig.count(title)
        self.rig.deliver(title, outcome, most)
        assert {each.kind for each in self.rig.received.get(title, [])[before:]} <= set(self.outputs[title] or ())

    @rule()
    def catch_up(self):
        self.rig.finish()

    @rule(action=st.sampled_from(["retry", "resend", "analyse_again", "delete"]))
    def act(self, action):
        with suppress(UserError):
            self.rig.act(action)
        self._notice_removal()

    @rule(after_finishing=st.booleans())
    def purge(self, after_finishing):
        if after_finishing:
            self.rig.finish()
        self.rig.purge()
        self._notice_removal()

    @rule()
    def restart(self):
        self.rig.restart()

    @invariant()
    def each_report_names_all_that_came_before_it(self):
        for title in TITLES:
            uids = list(dict.fromkeys(report.sop_uid for report in self.rig.reports(title)))
            for report in self.rig.reports(title):
                assert set(uids[: uids.index(report.sop_uid)]) <= set(report.predecessors)
            order = [uids.index(report.sop_uid) for report in self.rig.reports(title)]
            assert order == sorted(order)

    @invariant()
    def the_folder_holds_the_files_that_the_ledger_names(self):
        rows = [*self.rig.rows(Image), *self.rig.rows(Result, state="written")]
        assert {path.name for path in self.rig.ledger.files.iterdir()} == {row.file for row in rows if row.file}

    def teardown(self):
        with self.cleanup:
            self.outputs = dict.fromkeys(TITLES, USUAL)
            self.rig.set_peers(*self._peers())
            self.rig.finish().finish()
            if self.silenced:
                self.rig.act("resend")
                self.rig.finish()
            if counted := self.on_node - self.rejected:
                assert self.rig.progress() == ["delivered"]
                for title in self.senders:
                    self._check_newest_report(title, counted)
            count = sum(map(self.rig.count, TITLES))
            self.rig.restart()
            self.rig.finish()
            assert sum(map(self.rig.count, TITLES)) == count

    def _check_newest_report(self, title, counted):
        """It may be from before a purge, and then covers more than the node has now."""
        exam = self.rig.reports(title)[-1].exam
        reported = {
            UIDS.index(view.uid): view.outcomes["masses"].facts["value"] if view.is_analysed else UNREADABLE
            for view in exam.views
        }
        assert {index: reported.get(index) for index in counted} == {index: self.values[index] for index in counted}
        assert not set(reported) & self.on_node & self.rejected

    def _peers(self):
        return [
            peer(1, title + "X" * (outputs is None), outputs=outputs or []) for title, outputs in self.outputs.items()
        ]

    def _notice_removal(self):
        if not self.rig.rows(Study):
            self.on_node, self.senders = set(), set()


TestHistory = History.TestCase
TestHistory.settings = settings(
    max_examples=30,
    stateful_step_count=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
