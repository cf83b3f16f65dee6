"""Fetching missed studies and those that `dicomnode pull` asked for, one at a time and when the queue is short."""

import logging
import threading
from collections.abc import Callable

from sqlalchemy import func, select, update

from dicomnode.config import Config
from dicomnode.errors import UserError, in_plain_words
from dicomnode.ledger.database import Ledger, record
from dicomnode.ledger.schema import Image, Pull
from dicomnode.logs import where
from dicomnode.network.retrieval import get_study, move_study
from dicomnode.network.sending import Unreachable
from dicomnode.service.intake import Intake

log = logging.getLogger(__name__)
_SHORT_QUEUE = 8


class Puller(threading.Thread):
    def __init__(self, ledger: Ledger, config: Callable[[], Config], intake: Intake) -> None:
        super().__init__(name="puller", daemon=True)
        self.ledger, self.config, self.intake = ledger, config, intake
        self.stopping = threading.Event()

    def run(self) -> None:
        while not self.stopping.wait(0.5):
            try:
                while not self.stopping.is_set() and (pull := self._next()):
                    self._set(pull, "fetching")
                    error = self._fetch(pull)
                    if not self.stopping.is_set():
                        self._set(pull, "failed" if error else "fetched", error)
            except Exception as error:
                log.error("cannot pull: %s", where(error))

    def _next(self) -> Pull | None:
        with self.ledger.read() as session:
            unfinished = select(Pull).where(Pull.state.in_(("waiting", "fetching")))
            pull = session.scalar(unfinished.order_by(Pull.is_scheduled.desc(), Pull.id).limit(1))
            queued = pull and session.scalar(select(func.count()).where(Image.state == "queued"))
        return pull if pull and (queued or 0) < _SHORT_QUEUE and self.intake.has_room() else None

    def _fetch(self, pull: Pull) -> str | None:
        if not (peer := self.config().peer(pull.peer)):
            return "the peer is no longer configured"
        try:
            if pull.method == "move":
                move_study(self.config(), peer, pull.study_uid)
            else:
                get_study(self.config(), peer, pull.study_uid, self.intake)
        except (Unreachable, UserError) as error:
            return str(error)
        except Exception as error:
            log.error("cannot pull from %s: %s", pull.peer, where(error))
            return in_plain_words(error)
        return None

    def _set(self, pull: Pull, state: str, error: str | None = None) -> None:
        with self.ledger.write() as session:
            session.execute(update(Pull).filter_by(id=pull.id).values(state=state, error=error))
            if error:
                record(session, None, "node", "failed", f"to pull a study from {pull.peer}: {error}")
        if error and pull.is_scheduled:  # no command waits to show it
            self.ledger.note_peer_error(pull.peer, f"cannot fetch a missed study: {error}")
