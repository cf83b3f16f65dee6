"""Taking objects in, and closing studies when their transfers end. Acknowledged means on disk."""

import logging
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from dicomnode.config import Config, Peer
from dicomnode.errors import NotAnalysable
from dicomnode.ledger import transitions
from dicomnode.ledger.database import Ledger, new_file_name, peer_status, record
from dicomnode.ledger.schema import Pull, Study
from dicomnode.logs import where
from dicomnode.network.receiving import CANNOT_UNDERSTAND, OUT_OF_RESOURCES, SUCCESS, Receipt, Spool, Transfer
from dicomnode.reading.description import Description, describe
from dicomnode.service import closing
from dicomnode.service.chores import carrying_on
from dicomnode.service.filing import Filed, Filing, Origin
from dicomnode.service.planning import advance

log = logging.getLogger(__name__)


class Intake:
    def __init__(self, ledger: Ledger, config: Callable[[], Config], wake: Callable[[], None]) -> None:
        self.ledger, self.config, self.wake = ledger, config, wake
        self._transfers: set[Transfer] = set()
        self._last_object_at: dict[str, float] = {}  # by study UID
        self._noting = threading.Lock()
        self._syncing = ThreadPoolExecutor(config().node.max_associations, "fsync")

    def free_mb(self) -> int:
        return shutil.disk_usage(self.ledger.folder).free >> 20

    def has_room(self) -> bool:
        return self.free_mb() >= self.config().node.min_free_mb

    def open_transfers(self) -> int:
        return len(self._transfers)

    def begin(self, actor: str, peer: Peer | None) -> Transfer:
        self._transfers.add(transfer := Transfer(actor, peer))
        return transfer

    def spool(self, transfer: Transfer) -> Spool:
        spool = Spool(self.ledger.files / new_file_name(), None if self.has_room() else "the disk is nearly full")
        transfer.spools.add(spool)
        return spool

    def store(self, transfer: Transfer, spool: Spool, fetched_by: str | None = None) -> Receipt:
        receipt, keep = Receipt(CANNOT_UNDERSTAND), False
        try:
            spool.flush()
            if spool.problem:
                receipt = Receipt(OUT_OF_RESOURCES, spool.problem)
            else:
                receipt, keep = self._store(transfer, spool, fetched_by)
        except (OSError, OperationalError) as error:
            log.error("cannot store an object: %s", where(error))
            receipt = Receipt(OUT_OF_RESOURCES, "cannot write to disk")
        finally:
            spool.close(keep)
            if receipt.status == OUT_OF_RESOURCES:
                self._file_refusal(transfer, spool, fetched_by, receipt.comment)
            transfer.spools.discard(spool)
        if receipt.status:
            self._note_refusal(transfer, receipt)
        self.wake()
        return receipt

    def end(self, transfer: Transfer) -> None:
        self._transfers.discard(transfer)
        for spool in transfer.spools.copy():
            self._note_activity(spool.study_uid())
            spool.close()
        with carrying_on("closing studies"):
            self.close_complete_studies(transfer.study_ids)

    def close_complete_studies(self, study_ids: Iterable[int] | None = None) -> None:
        studies = select(Study).filter_by(state="open")
        with self.ledger.read() as session:
            open_now = session.scalars(studies if study_ids is None else studies.where(Study.id.in_(study_ids))).all()
            complete = [study.id for study in open_now if self._why_complete(study)]
        if study_ids is None:
            self._forget_all_but({study.study_uid for study in open_now})
        for study_id in complete:
            with carrying_on(f"closing study {study_id}"), self.ledger.write() as session:
                study = session.get(Study, study_id)
                if study and study.state == "open" and (reason := self._why_complete(study)):
                    transitions.begin_closing(study)
                    record(session, study, "node", "closed", f"the study: {reason}")
                    advance(session, self.ledger, self.config(), study)
            self.wake()

    def _why_complete(self, study: Study) -> str | None:
        transfers = self._transfers.copy()
        arriving = [spool for transfer in transfers for spool in transfer.spools.copy()]
        # After a start the count begins anew, since the sender may have been waiting for the node.
        with self._noting:
            last_object_at = self._last_object_at.setdefault(study.study_uid, time.monotonic())
        idle_seconds = time.monotonic() - last_object_at
        is_carried = any(study.id in transfer.study_ids for transfer in transfers)
        reason = closing.why_complete(study, idle_seconds, is_carried, self.config().node.quiet_seconds)
        return None if reason and any(spool.study_uid() == study.study_uid for spool in arriving) else reason

    def _note_activity(self, study_uid: str) -> None:
        with self._noting:
            self._last_object_at[study_uid] = time.monotonic()

    def _forget_all_but(self, open_uids: set[str]) -> None:
        with self._noting:
            cutoff = time.monotonic() - self.config().node.quiet_seconds
            self._last_object_at = {
                uid: at for uid, at in self._last_object_at.items() if at > cutoff or uid in open_uids
            }

    def _store(self, transfer: Transfer, spool: Spool, fetched_by: str | None) -> tuple[Receipt, bool]:
        if not spool.size:
            return Receipt(CANNOT_UNDERSTAND, "there is no data"), False
        # The disk works while the header is read.
        synced = self._syncing.submit(_sync, spool) if spool.may_be_mammogram() else None
        try:
            received = describe(spool.path)
        except NotAnalysable as error:
            self._note_activity(spool.study_uid())
            if synced:
                return Receipt(CANNOT_UNDERSTAND, str(error)), False
            with self.ledger.write() as session:
                record(session, None, transfer.actor, "sent", f"an object that is no mammogram, skipped: {error}")
            return Receipt(SUCCESS, skipped="it is no mammogram"), False
        finally:
            if synced:
                synced.result()
        if not synced and not received.reason:
            _sync(spool)
        filed = self._file(transfer, received, fetched_by, lambda filing: filing.file(spool.path.name))
        status = CANNOT_UNDERSTAND if filed.refusal else SUCCESS
        identity = (received.sop_class, received.sop_uid)
        return Receipt(status, filed.refusal or "", *identity, received.reason, filed.study.id), filed.keeps_file

    def _file_refusal(self, transfer: Transfer, spool: Spool, fetched_by: str | None, reason: str) -> None:
        """If the ledger cannot take even this, the reports still say which standard views are missing."""
        with suppress(NotAnalysable, OSError, OperationalError):
            received = describe(spool.head())
            self._note_activity(received.study_uid)
            if received.is_view:
                self._file(transfer, received, fetched_by, lambda filing: filing.refuse(reason))

    def _file(
        self, transfer: Transfer, received: Description, fetched_by: str | None, enter: Callable[[Filing], Filed]
    ) -> Filed:
        with self.ledger.write() as session:
            origin = self._origin(session, transfer, received.study_uid, fetched_by)
            filed = enter(Filing(session, self.ledger, self.config(), origin, received))
            transfer.study_ids.add(filed.study.id)
            self._note_activity(received.study_uid)
            if transfer.peer:
                peer_status(session, transfer.actor).received_at = time.time()
        return filed

    def _origin(self, session: Session, transfer: Transfer, study_uid: str, fetched_by: str | None) -> Origin:
        if not transfer.peer:
            return Origin(transfer.actor, is_trial=True)
        # Not every archive names who asked for a C-MOVE, so what arrives while it runs counts as pulled too.
        pulls = select(Pull).filter_by(study_uid=study_uid).order_by(Pull.id.desc())
        is_ours = (fetched_by or "").strip() == self.config().node.ae_title
        pull = session.scalar(pulls if is_ours else pulls.filter_by(state="fetching", peer=transfer.actor))
        if pull and not pull.is_scheduled:
            return Origin(transfer.actor, is_trial=not pull.send_results, is_background=True)
        return Origin(transfer.actor, is_trial=False)

    def _note_refusal(self, transfer: Transfer, receipt: Receipt) -> None:
        log.warning("refused an object from %s: %s", transfer.actor, receipt.comment)
        if transfer.peer:
            self.ledger.note_peer_error(transfer.actor, f"its object was refused: {receipt.comment}")


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _sync(spool: Spool) -> None:
    spool.sync()
    sync_folder(spool.path.parent)
