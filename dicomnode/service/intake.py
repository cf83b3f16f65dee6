"""Taking objects in, and closing studies when their transfers end. Acknowledged means on disk."""

import logging
import os
import shutil
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from dicomnode.config import Config, Peer
from dicomnode.errors import NotAnalysable
from dicomnode.ledger.database import Ledger, new_file_name, peer_status, record
from dicomnode.ledger.schema import Pull, Study
from dicomnode.logs import where
from dicomnode.network.receiving import CANNOT_UNDERSTAND, OUT_OF_RESOURCES, SUCCESS, Receipt, Spool, Transfer
from dicomnode.reading.description import describe
from dicomnode.service import closing
from dicomnode.service.filing import Origin, file_object

log = logging.getLogger(__name__)


class Intake:
    def __init__(self, ledger: Ledger, config: Callable[[], Config], wake: Callable[[], None]) -> None:
        self.ledger, self.config, self.wake = ledger, config, wake
        self._transfers: set[Transfer] = set()
        self._listening_since = time.time()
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
        keep = False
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
            transfer.spools.discard(spool)
        if receipt.status:
            self._note_refusal(transfer, receipt)
        self.wake()
        return receipt

    def end(self, transfer: Transfer) -> None:
        self._transfers.discard(transfer)
        for spool in transfer.spools.copy():
            spool.close()
        try:
            self.close_complete_studies(transfer.study_ids)
        except OperationalError as error:  # the scheduler tries again
            log.error("cannot close a study: %s", where(error))

    def close_complete_studies(self, study_ids: Iterable[int] | None = None) -> None:
        if study_ids is None:
            with self.ledger.read() as session:
                studies = session.scalars(select(Study).where(Study.state == "open"))
                study_ids = [study.id for study in studies if self._why_complete(study)]
        for study_id in study_ids:
            with self.ledger.write() as session:
                study = session.get(Study, study_id)
                if study and study.state == "open" and (reason := self._why_complete(study)):
                    study.state = "closing"
                    record(session, study, "node", "closed", f"the study: {reason}")
                    closing.advance(session, study)
            self.wake()

    def _why_complete(self, study: Study) -> str | None:
        return closing.why_complete(
            study, self._transfers.copy(), self.config().node.quiet_seconds, self._listening_since
        )

    def _store(self, transfer: Transfer, spool: Spool, fetched_by: str | None) -> tuple[Receipt, bool]:
        if not spool.size:
            return Receipt(CANNOT_UNDERSTAND, "there is no data"), False
        # The disk works while the header is read.
        synced = self._syncing.submit(_sync, spool) if spool.may_be_mammogram() else None
        try:
            received = describe(spool.path)
        except NotAnalysable as error:
            if synced:
                return Receipt(CANNOT_UNDERSTAND, str(error)), False
            with self.ledger.write() as session:
                record(session, None, transfer.actor, "sent", f"an object that is no mammogram, skipped: {error}")
            return Receipt(SUCCESS), False
        finally:
            if synced:
                synced.result()
        if not synced and not received.reason:
            _sync(spool)
        with self.ledger.write() as session:
            origin = self._origin(session, transfer, received.study_uid, fetched_by)
            filed = file_object(session, self.ledger, self.config(), origin, received, spool.path.name)
            if filed.study:
                transfer.study_ids.add(filed.study.id)
                transfer.latest_study_id = filed.study.id
            if transfer.peer:
                peer_status(session, transfer.actor).received_at = time.time()
        status = CANNOT_UNDERSTAND if filed.refusal else SUCCESS
        return Receipt(status, filed.refusal or "", received.sop_class, received.sop_uid), filed.keeps_file

    def _origin(self, session: Session, transfer: Transfer, study_uid: str, fetched_by: str | None) -> Origin:
        if not transfer.peer:
            return Origin(transfer.actor, None, is_trial=True)
        # Not every archive names who asked for a C-MOVE, so what arrives while it runs counts as pulled too.
        pulls = select(Pull).filter_by(study_uid=study_uid).order_by(Pull.id.desc())
        is_ours = (fetched_by or "").strip() == self.config().node.ae_title
        if pull := session.scalar(pulls if is_ours else pulls.filter_by(state="fetching", peer=transfer.actor)):
            return Origin(transfer.actor, transfer.peer, is_trial=not pull.send_results, is_background=True)
        return Origin(transfer.actor, transfer.peer, is_trial=False)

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
