"""A sending thread for each peer, so that none holds up another."""

import logging
import threading
import time
from collections.abc import Callable

from pydicom import uid

from dicomnode.config import Config, Peer
from dicomnode.errors import UserError, in_plain_words
from dicomnode.ledger.database import Ledger
from dicomnode.logs import where
from dicomnode.network.commitment import CommitmentReport
from dicomnode.network.sending import Answer, DicomLink, Unreachable, dicom_link
from dicomnode.network.stow_client import StowLink, stow_link
from dicomnode.service import outbox
from dicomnode.service.outbox import Parcel
from dicomnode.service.wakeup import Wakeup

log = logging.getLogger(__name__)
_MOST_OBJECTS_AT_ONCE = 200
_LINGER_SECONDS = 0.25  # the rest of a study usually follows
_SECONDS_FOR_A_PROMPT_REPORT = 1.0


class Courier(threading.Thread):
    """Ends when its peer leaves the config."""

    def __init__(self, ledger: Ledger, config: Callable[[], Config], title: str, wakeup: Wakeup) -> None:
        super().__init__(name=f"courier {title}", daemon=True)
        self.ledger, self.config, self.title, self.wakeup = ledger, config, title, wakeup
        self.stopping = False
        self._failures = 0
        self._resting_until = 0.0
        self._reported = threading.Event()

    def try_now(self) -> None:
        self._failures, self._resting_until = 0, 0.0
        self.wakeup.ring()

    def run(self) -> None:
        while not self.stopping and (peer := self.config().peer(self.title)) and peer.can_receive:
            rings = self.wakeup.rings
            try:
                if time.monotonic() >= self._resting_until and outbox.has_parcel(self.ledger, self.title):
                    self._deliver(peer)
                    continue
            except (Unreachable, UserError) as error:
                self._rest(str(error))
            except Exception as error:
                log.error("cannot deliver to %s: %s", self.title, where(error))
                self._rest(in_plain_words(error))
            self.wakeup.wait(rings)

    def _deliver(self, peer: Peer) -> None:
        config = self.config()
        with stow_link(config, peer) if peer.stow_url else dicom_link(config, peer, self._on_report) as link:
            asks = isinstance(link, DicomLink) and link.offers_commitment()
            transaction_uid = str(uid.generate_uid(None)) if asks else None
            stored = self._store_all(link, peer, transaction_uid)
            if isinstance(link, DicomLink) and transaction_uid and stored:
                self._reported.clear()
                link.request_commitment(transaction_uid, [(parcel.sop_class, parcel.sop_uid) for parcel in stored])
                self._reported.wait(_SECONDS_FOR_A_PROMPT_REPORT)  # an archive may answer on this association

    def _store_all(self, link: DicomLink | StowLink, peer: Peer, transaction_uid: str | None) -> list[Parcel]:
        stored = []
        for _ in range(_MOST_OBJECTS_AT_ONCE):
            if not self._await_parcel() or self.stopping or (config := self.config()).peer(self.title) != peer:
                break
            if not (parcel := outbox.take_parcel(self.ledger, config, self.title)):
                continue
            try:
                answer = link.store(parcel.path)
            except Unreachable as error:
                outbox.record_answer(self.ledger, config.node, parcel, Answer("busy", str(error)), None)
                raise
            except Exception as error:  # of this object alone, so the others go on
                log.error("cannot send a result to %s: %s", self.title, where(error))
                answer = Answer("refused", f"it could not be sent: {in_plain_words(error)}")
            outbox.record_answer(self.ledger, config.node, parcel, answer, transaction_uid)
            self._failures = 0
            if answer.outcome == "stored":
                stored.append(parcel)
            elif answer.outcome == "lost":
                break
        return stored

    def _await_parcel(self) -> bool:
        deadline = time.monotonic() + _LINGER_SECONDS
        while True:
            rings = self.wakeup.rings
            if (is_due := outbox.has_parcel(self.ledger, self.title)) or time.monotonic() >= deadline:
                return is_due
            self.wakeup.wait(rings, deadline - time.monotonic())

    def _on_report(self, report: CommitmentReport) -> None:
        outbox.apply_commitment(self.ledger, self.config().node, report)
        self._reported.set()

    def _rest(self, reason: str) -> None:
        self._failures += 1
        seconds = outbox.back_off(self._failures, self.config().node)
        self._resting_until = time.monotonic() + seconds
        log.warning("cannot send to %s, next try in %g s: %s", self.title, seconds, reason)
        self.ledger.note_peer_error(self.title, reason, time.time() + seconds)
