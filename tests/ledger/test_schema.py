import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.operations.batch import BatchOperationsImpl
from alembic.script import ScriptDirectory

import dicomnode
from dicomnode.ledger.database import Ledger
from dicomnode.ledger.schema import VERSION, Study, Table
from tests.harness.rig import Rig, tiny_study


def test_the_migrations_give_the_schema(tmp_path):
    with Ledger(tmp_path).engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Table.metadata) == []


@pytest.mark.parametrize("is_trial", [0, 1])
def test_a_study_is_looked_up_by_its_uid(tmp_path, is_trial):
    query = f"EXPLAIN QUERY PLAN SELECT * FROM studies WHERE study_uid = '1' AND is_trial = {is_trial} ORDER BY id"
    with Ledger(tmp_path).engine.connect() as connection:
        assert "(study_uid=?)" in connection.exec_driver_sql(query).one().detail


def test_the_version_is_the_latest_migration():
    config = Config()
    config.set_main_option("script_location", "dicomnode.ledger:migrations")
    assert ScriptDirectory.from_config(config).get_current_head() == VERSION


def test_only_the_transitions_set_a_state():
    package = Path(dicomnode.__file__).parent
    sources = [path for name in ("ledger", "service", "cli") for path in package.glob(f"{name}/*.py")]
    setters = {path.name for path in sources if re.search(r"\.state\b[\w., ]* = |values\(state=", path.read_text())}
    assert setters == {"transitions.py", "puller.py"}  # a pull is a request, and no part of a study


@pytest.fixture
def first_schema(tmp_path, monkeypatch):
    """An empty ledger of schema 1, whose first 41 studies have gone."""
    with monkeypatch.context() as patch:
        patch.setattr(command, "upgrade", lambda config, _, upgrade=command.upgrade: upgrade(config, "1"))
        ledger = Ledger(tmp_path)
    with closing(sqlite3.connect(ledger.path, isolation_level=None)) as connection:
        connection.execute("INSERT INTO sqlite_sequence VALUES ('studies', 41)")
        yield connection


def test_a_migration_never_gives_a_studys_number_out_again(first_schema, tmp_path):
    with Rig(tmp_path) as rig:
        rig.send(tiny_study())
        assert [study.id for study in rig.rows(Study)] == [42]


def test_a_migration_that_fails_changes_nothing(first_schema, tmp_path, monkeypatch):
    before = list(first_schema.iterdump())
    monkeypatch.setattr(BatchOperationsImpl, "flush", lambda _: 1 / 0)  # its last step
    with pytest.raises(ZeroDivisionError):
        Ledger(tmp_path)
    assert list(first_schema.iterdump()) == before
