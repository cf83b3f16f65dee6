"""An archive that reports commitment on the association that asked for it."""

import threading
import time

import pytest
from pynetdicom import AE, evt
from pynetdicom.dimse_primitives import N_EVENT_REPORT

from dicomnode.config import Config
from dicomnode.network import contexts
from dicomnode.network.sending import dicom_link
from tests.harness.node import peer
from tests.harness.programs import wait_for

INSTANCE = ("1.2.840.10008.5.1.4.1.1.88.50", "1.2.3")


class PromptArchive:
    def __init__(self):
        self.answers, self.endings, self._reports = [], [], []
        self.entity = AE("PACS")
        self.entity.add_supported_context(contexts.COMMITMENT)
        handlers = [
            (evt.EVT_N_ACTION, self._take_request),
            (evt.EVT_PDU_SENT, self._report_after_answering),
            (evt.EVT_DIMSE_RECV, lambda event: self.answers.append(event.message.command_set.get("Status"))),
            (evt.EVT_RELEASED, lambda event: self.endings.append("released")),
            (evt.EVT_ABORTED, lambda event: self.endings.append("aborted")),
        ]
        port = self.entity.start_server(("127.0.0.1", 0), False, evt_handlers=handlers).server_address[1]
        self.config = Config(peers=[peer(port, storage_commitment=True)])

    def _take_request(self, event):
        report = N_EVENT_REPORT()
        report.MessageID, report.EventTypeID = 1, 1
        report.AffectedSOPClassUID, report.AffectedSOPInstanceUID = contexts.COMMITMENT, contexts.COMMITMENT_INSTANCE
        report.EventInformation = event.request.ActionInformation  # commits to all that was asked
        self._reports.append((report, event.context.context_id))
        return 0, None

    def _report_after_answering(self, event):
        if self._reports:
            event.assoc.dimse.send_msg(*self._reports.pop())


@pytest.fixture
def archive():
    running = PromptArchive()
    yield running
    running.entity.shutdown()


def finishes(work):
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(15)
    return not thread.is_alive()


def test_a_release_ends_though_the_report_is_answered_just_as_it_begins(archive):
    reports, answering, releasing = [], [], threading.Event()

    def on_report(report):
        answering.append(threading.current_thread())
        reports.append(report)
        releasing.wait(0.5)  # times out if the release waits for the answer

    def deliver():
        with dicom_link(archive.config, archive.config.peers[0], on_report) as link:
            link.request_commitment("1.2.4", [INSTANCE])
            wait_for(lambda: reports)
            checkpoint = link.association._reactor_checkpoint
            pause = checkpoint.clear

            def pause_and_lose_the_processor():
                pause()
                time.sleep(0.1)  # the association's own thread comes to rest first
                releasing.set()
                answering[0].join()

            checkpoint.clear = pause_and_lose_the_processor

    assert finishes(deliver)
    assert [(report.transaction_uid, report.committed) for report in reports] == [("1.2.4", {INSTANCE[1]})]
    assert wait_for(lambda: archive.endings) == ["released"]


def test_a_release_does_not_overtake_the_answer_to_a_report(archive):
    reported, released = threading.Event(), threading.Event()

    def on_report(report):
        reported.set()
        released.wait(0.5)  # times out if the release waits for the answer

    with dicom_link(archive.config, archive.config.peers[0], on_report) as link:
        link.request_commitment("1.2.4", [INSTANCE])
        assert reported.wait(15)
    released.set()
    assert archive.answers[1:] == [0]
