"""Asking peers for their recent studies, and queueing pulls of those that the node missed."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from functools import lru_cache

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from dicomnode.config import Config, Peer
from dicomnode.errors import UserError
from dicomnode.exam.views import STANDARD_VIEWS
from dicomnode.ledger.database import Ledger, record
from dicomnode.ledger.schema import Event, Fact, Pull, Study
from dicomnode.network.retrieval import find_mammograms, find_studies
from dicomnode.network.sending import Unreachable
from dicomnode.service.chores import carrying_on

log = logging.getLogger(__name__)
_BACK_OFF = 4  # each further pull of one study waits this many times as long


def since_fact(title: str) -> str:
    return f"catching up with {title} since"


class CatchingUp:
    def __init__(self, ledger: Ledger, config: Callable[[], Config]) -> None:
        self.ledger, self.config = ledger, config
        self._asked_at: dict[Peer, float] = {}  # a peer whose settings change is asked at once
        self._sizes: dict[str, dict[str, str]] = {}  # each peer's last answer
        self._mammograms_at_size = lru_cache(1024)(
            lambda peer, study_uid, _: find_mammograms(config(), peer, study_uid)
        )

    def ask_peers_that_are_due(self) -> None:
        config = self.config()
        self._asked_at = {peer: at for peer, at in self._asked_at.items() if peer in config.peers}
        for peer in config.peers:
            if peer not in self._asked_at or time.monotonic() - self._asked_at[peer] >= peer.catch_up_minutes * 60:
                self._asked_at[peer] = time.monotonic()
                with self._noting_errors(peer):
                    self._ask(config, peer)

    def _ask(self, config: Config, peer: Peer) -> None:
        if not (first_day := self._first_day(config, peer)):
            return
        tomorrow = date.today() + timedelta(days=1)  # the peer's day may begin earlier
        sizes = find_studies(config, peer, f"{first_day:%Y%m%d}-{tomorrow:%Y%m%d}")
        # A study that is new or growing may still be under way, or on its usual route.
        earlier, self._sizes[peer.ae_title] = self._sizes.get(peer.ae_title, {}), sizes
        with self.ledger.read() as session:
            gone = _purged_or_deleted(session, first_day)
        for study_uid, size in sizes.items():
            with self._noting_errors(peer):
                if earlier.get(study_uid) == size and study_uid not in gone and self._is_missed(peer, study_uid, size):
                    self._pull(peer, study_uid)

    @contextmanager
    def _noting_errors(self, peer: Peer) -> Iterator[None]:
        with carrying_on(f"catching up with {peer.ae_title}"):
            try:
                yield
            except (Unreachable, UserError) as error:
                log.warning("cannot ask %s for missed studies: %s", peer.ae_title, error)
                self.ledger.note_peer_error(peer.ae_title, f"cannot ask it for missed studies: {error}")

    def _first_day(self, config: Config, peer: Peer) -> date | None:
        """Never before the day on which it was switched on, nor further back than the audit trail remembers."""
        name = since_fact(peer.ae_title)
        with self.ledger.read() as session:
            since = session.scalar(select(Fact.value).filter_by(name=name))
        if peer.catch_up_days is None:
            if since:
                with self.ledger.write() as session:
                    session.execute(delete(Fact).filter_by(name=name))
                    session.execute(delete(Pull).filter_by(peer=peer.ae_title, is_scheduled=True, state="waiting"))
                    record(session, None, "node", "stopped", f"catching up with {peer.ae_title}")
            return None
        if not since:
            with self.ledger.write() as session:
                session.add(Fact(name=name, value=(since := date.today().isoformat())))
                record(session, None, "node", "began", f"catching up with {peer.ae_title}, on studies from {since} on")
        limits = (peer.catch_up_days, peer.max_study_age_days, int(config.node.keep_audit_days))
        days = min(limit for limit in limits if limit is not None)
        return max(date.fromisoformat(since), date.today() - timedelta(days=days))

    def _is_missed(self, peer: Peer, study_uid: str, size: str) -> bool:
        with self.ledger.read() as session:
            if not _may_pull(session, peer, study_uid):
                return False
            parts = session.scalars(select(Study).filter_by(study_uid=study_uid, is_trial=False)).all()
            if not parts:
                return True
            stored = [image for part in parts for image in part.images if image.state != "refused"]
            present = {(image.laterality, image.view) for image in stored if image.is_view}
            # A complete exam is left alone: the rest may be what its route leaves out on purpose.
            if present.issuperset(STANDARD_VIEWS) or any(part.state == "open" for part in parts):
                return False
            known = {image.sop_uid for image in stored}
        # Many exams have one breast only, so the peer is asked for the list again only if it may have changed.
        listed = self._mammograms_at_size(peer, study_uid, size or self._asked_at[peer])
        return not known.issuperset(listed)

    def _pull(self, peer: Peer, study_uid: str) -> None:
        with self.ledger.write() as session:
            method = peer.catch_up_method
            session.add(
                Pull(peer=peer.ae_title, study_uid=study_uid, method=method, send_results=True, is_scheduled=True)
            )
            record(session, None, "node", "asked to pull", f"a study from {peer.ae_title} that had not arrived whole")


def _purged_or_deleted(session: Session, first_day: date) -> set[str | None]:
    """The UIDs of such studies, of those that are dated this day or later."""
    day_before = datetime.combine(first_day - timedelta(days=1), datetime.min.time()).timestamp()
    events = select(Event.study_uid).where(Event.at >= day_before, Event.study_id.not_in(select(Study.id)))
    return set(session.scalars(events.distinct()))


def _may_pull(session: Session, peer: Peer, study_uid: str) -> bool:
    """A study that a pull does not bring must not be fetched at every query."""
    pulls = session.scalars(select(Pull).filter_by(study_uid=study_uid).order_by(Pull.id)).all()
    if any(pull.state in ("waiting", "fetching") for pull in pulls):
        return False
    tries = [pull for pull in pulls if pull.is_scheduled and pull.peer == peer.ae_title]
    rest_seconds = peer.catch_up_minutes * 60 * _BACK_OFF ** (len(tries) - 1)
    return not tries or time.time() - tries[-1].changed_at >= rest_seconds
