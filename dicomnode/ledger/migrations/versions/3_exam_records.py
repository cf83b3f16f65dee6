"""Records of exams with their readers' verdicts, weekly sums for drift, roles, outages, and a search by any word.

The node writes the records of the studies that it holds when it next starts.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

from dicomnode.spelling import name_words

revision = "3"
down_revision = "2"


def upgrade() -> None:
    connection = op.get_bind()
    counters = connection.exec_driver_sql("SELECT name, seq FROM sqlite_sequence").all()
    _search_by_words()
    _add_records()
    _add_feedback()
    op.create_table(
        "weekly_sums",
        *(sa.Column(name, sa.String, primary_key=True) for name in ("device", "week", "measure", "basis")),
        *_required(sa.Integer, "count"),
        *_required(sa.Double, "total", "squares"),
        *_required(sa.Boolean, "has_alerted"),
        sqlite_with_rowid=False,
    )
    op.add_column("credentials", sa.Column("role", sa.String, nullable=False, server_default="admin"))
    with op.batch_alter_table("alerts", table_kwargs={"sqlite_autoincrement": True}) as batch:
        batch.alter_column("study_id", nullable=True)
    for column in (*_optional(sa.String, "outage"), *_optional(sa.Double, "next_try_at")):
        op.add_column("peers", column)
    op.create_index("ix_studies_trials", "studies", ["study_uid"], sqlite_where=sa.text("is_trial = 1"))
    for table, name in (("studies", "opened_at"), ("senders", "is_served")):
        op.create_index(f"ix_{table}_{name}", table, [name])
    for counter in counters:  # copying a table restarts its counter
        connection.exec_driver_sql("DELETE FROM sqlite_sequence WHERE name = ?", (counter.name,))
        connection.exec_driver_sql("INSERT INTO sqlite_sequence VALUES (?, ?)", tuple(counter))


def _search_by_words() -> None:
    study = sa.ForeignKey("studies.id", ondelete="CASCADE")
    table = op.create_table(
        "name_words",
        sa.Column("word", sa.String, primary_key=True),
        sa.Column("study_id", sa.Integer, study, primary_key=True, index=True),
    )
    names = op.get_bind().exec_driver_sql("SELECT id, patient_name FROM studies").all()
    op.bulk_insert(table, [{"word": word, "study_id": number} for number, name in names for word in name_words(name)])
    op.drop_index("ix_studies_search_name")
    caseless = tuple(_required(sa.String(collation="NOCASE"), "patient_id", "accession"))
    with op.batch_alter_table(
        "studies", recreate="always", reflect_args=caseless, table_kwargs={"sqlite_autoincrement": True}
    ) as batch:
        batch.drop_column("search_name")


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def _numbered(table: str, *columns: sa.Column[Any]) -> None:
    op.create_table(table, sa.Column("id", sa.Integer, primary_key=True), *columns, sqlite_autoincrement=True)


def _add_records() -> None:
    _numbered(
        "exam_records",
        sa.Column("study_id", sa.Integer, sa.ForeignKey("studies.id", ondelete="SET NULL")),
        *_required(sa.String, "study_uid", "patient_key", "origin", "day", "study_date", "device", "missing_views"),
        *_required(sa.String, "views_not_analysed", "positioning_faults", "operating_point", "model_version"),
        *_optional(sa.String, "accession_key", "density", "split"),
        *_required(sa.Double, "received_at", "highest_certainty"),
        *_optional(sa.Double, "exam_score", "left_score", "right_score"),
        *_required(sa.Integer, "views", "views_analysed", "views_with_positioning_faults"),
        *_optional(sa.Integer, "marks", "mass_marks", "calcification_marks"),
        *_required(sa.Boolean, "score_is_partial", "reviewed"),
        *_required(sa.JSON, "findings"),
    )
    for column in ("study_id", "study_uid", "accession_key", "patient_key", "received_at", "day"):
        op.create_index(f"ix_exam_records_{column}", "exam_records", [column])
    op.create_index("ix_exam_records_device_day", "exam_records", ["device", "day"])
    for name, columns in (("listed", ["exam_score", "study_id"]), ("split", ["split"])):
        is_set = sa.text(f"{columns[-1]} IS NOT NULL")
        op.create_index(f"ix_exam_records_{name}", "exam_records", columns, sqlite_where=is_set)


def _add_feedback() -> None:
    for table, own in {
        "verdicts": [*_required(sa.String, "judgement", "analysis"), *_required(sa.JSON, "centre", "outline")],
        "image_reviews": [
            *_required(sa.String, "laterality", "view"),
            *_optional(sa.String, "kept_file"),
            *_optional(sa.JSON, "kept_spacing"),
        ],
    }.items():
        record = sa.ForeignKey("exam_records.id", ondelete="CASCADE")
        _numbered(
            table,
            sa.Column("record_id", sa.Integer, record, nullable=False, index=True),
            *_required(sa.String, "uid_key", "image_key", "reader"),
            *_required(sa.Double, "at"),
            *own,
        )
