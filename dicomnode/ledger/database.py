"""Opening the data folder and its ledger."""

import hmac
import logging
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from sqlalchemy import URL, create_engine, event, insert
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from dicomnode.errors import UserError
from dicomnode.ledger.ownership import is_served
from dicomnode.ledger.schema import VERSION, Event, Fact, PeerStatus, Study
from dicomnode.spelling import identifier_form

log = logging.getLogger(__name__)


class Ledger:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "ledger.sqlite"
        self.files = folder / "files"
        self._writing = threading.Lock()  # SQLite's own wait for a lock polls, which is slow
        try:
            version = self._stored_version()
            if version and not (version.isdigit() and int(version) <= int(VERSION)):
                raise UserError(
                    f"{self.path} has schema version {version}, and this release knows up to {VERSION}: "
                    "upgrade dicomnode. The ledger was left untouched"
                )
            if version and version != VERSION and is_served(folder):
                raise UserError(f"an older release is serving {folder}: stop it, so that its ledger can be migrated")
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.chmod(0o700)
            self.files.mkdir(mode=0o700, exist_ok=True)
            if not self.path.exists():
                self.path.touch(0o600)
        except OSError as error:
            raise UserError(f"cannot use the data folder {folder}: {error.strerror}") from error
        except sqlite3.DatabaseError as error:
            raise UserError(f"cannot open {self.path}: {error}") from error
        self.engine = create_engine(
            URL.create("sqlite", database=str(self.path)),
            connect_args={"isolation_level": None, "timeout": 30},
            hide_parameters=True,
            pool_size=8,
            max_overflow=-1,
        )
        event.listen(self.engine, "connect", _configure)
        if version != VERSION:
            self._migrate()

    @contextmanager
    def read(self) -> Iterator[Session]:
        with Session(self.engine) as session:
            session.connection().exec_driver_sql("BEGIN")
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """On disk when the block ends. Files passed to `discard` are deleted after that."""
        with self._writing, Session(self.engine, expire_on_commit=False) as session:
            session.connection().exec_driver_sql("BEGIN IMMEDIATE")
            yield session
            session.commit()
        for name in session.info.get("discarded", ()):
            with suppress(OSError):  # the change is made, and the next start tries again
                (self.files / name).unlink()
        for message in session.info.get("messages", ()):
            log.info("%s", message)

    def note_peer_error(self, ae_title: str, error: str, next_try_at: float | None = None) -> None:
        """With a next try, it is an outage. Skipped when the disk is full: the caller has logged the error too."""
        with suppress(OperationalError), self.write() as session:
            status = peer_status(session, ae_title)
            status.error_at, status.error = time.time(), error
            if next_try_at:
                status.outage, status.next_try_at = error, next_try_at

    def nudge(self) -> None:
        """Ask a running node to try its peers now."""
        (self.folder / "nudge").touch(0o600)

    def take_nudge(self) -> bool:
        try:
            (self.folder / "nudge").unlink()
        except FileNotFoundError:
            return False
        return True

    def forget_deleted(self) -> None:
        """Deleted rows are overwritten in the ledger, but their old pages stay in its log until this."""
        with self._writing, self.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def keyed_digest(self, *parts: object) -> str:
        return keyed_digest(self._key, *parts)

    def identifier_key(self, identifier: str) -> str | None:
        """Of an accession number or a patient ID, however a spreadsheet has respelled it."""
        return self.keyed_digest("identifier", form) if (form := identifier_form(identifier)) else None

    @cached_property
    def _key(self) -> str:
        with self.read() as session:
            return session.get_one(Fact, "digest key").value

    def _stored_version(self) -> str | None:
        if not self.path.exists():
            return None
        with closing(sqlite3.connect(self.path, timeout=30)) as connection:
            if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchone():
                return None
            return str(connection.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0])

    def _migrate(self) -> None:
        from alembic import command
        from alembic.config import Config

        with self.engine.connect() as connection:
            # SQLite changes a table by copying it, and dropping the old one would delete the rows that refer to it.
            connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            config = Config(attributes={"connection": connection, "files": self.files})
            config.set_main_option("script_location", "dicomnode.ledger:migrations")
            command.upgrade(config, "head")
            key = insert(Fact).values(name="digest key", value=secrets.token_hex(32))
            connection.execute(key.prefix_with("OR IGNORE"))
            connection.commit()
        self.engine.dispose()


def keyed_digest(key: str, *parts: object) -> str:
    return hmac.new(key.encode(), repr(parts).encode(), "sha256").hexdigest()[:32]


def new_file_name(suffix: str = "dcm") -> str:
    """Never derived from anything that was received."""
    return f"{secrets.token_hex(16)}.{suffix}"


def discard(session: Session, *names: str | None) -> None:
    session.info.setdefault("discarded", []).extend(filter(None, names))


def record(session: Session, study: Study | None, actor: str, action: str, detail: str = "") -> None:
    """Add to the audit trail and the log."""
    session.add(
        Event(
            study_id=study and study.id, study_uid=study and study.study_uid, actor=actor, action=action, detail=detail
        )
    )
    message = " ".join(filter(None, (f"study {study.id}:" if study else "", actor, action, detail)))
    session.info.setdefault("messages", []).append(message.encode("unicode_escape").decode())


def peer_status(session: Session, ae_title: str) -> PeerStatus:
    if not (status := session.get(PeerStatus, ae_title)):
        session.add(status := PeerStatus(ae_title=ae_title))
    return status


def _configure(connection: sqlite3.Connection, _: object) -> None:
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")
