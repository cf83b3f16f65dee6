import re
from pathlib import Path

from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

import dicomnode
from dicomnode.ledger.database import Ledger
from dicomnode.ledger.schema import VERSION, Table


def test_the_migrations_give_the_schema(tmp_path):
    with Ledger(tmp_path).engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Table.metadata) == []


def test_the_version_is_the_latest_migration():
    config = Config()
    config.set_main_option("script_location", "dicomnode.ledger:migrations")
    assert ScriptDirectory.from_config(config).get_current_head() == VERSION


def test_only_the_transitions_set_a_state():
    package = Path(dicomnode.__file__).parent
    sources = [path for name in ("ledger", "service", "cli") for path in package.glob(f"{name}/*.py")]
    setters = {path.name for path in sources if re.search(r"\.state\b[\w., ]* = |values\(state=", path.read_text())}
    assert setters == {"transitions.py", "puller.py"}  # a pull is a request, and no part of a study
