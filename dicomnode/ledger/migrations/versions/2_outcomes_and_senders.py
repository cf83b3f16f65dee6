"""Findings become appended outcomes, a study's routes become its senders, and purged studies keep their reports' UIDs.

This is the only code that knows the shapes that releases 0.1.0 and 0.2.0 stored.
"""

import io
import json
import time
from collections.abc import Iterator
from typing import Any

import pydicom
import sqlalchemy as sa
from alembic import context, op

from dicomnode.ledger.database import keyed_digest
from dicomnode.ledger.digests import content_digest, seal_of

revision = "2"
down_revision = "1"

_POINTS = ("specific", "balanced", "candidates")
_KINDS = ("cad_sr", "cad_sr_optional", "measurement_sr", "seg", "gsps", "capture")
_ISSUER_TAG = b"\x10\x00\x21\x00"


def upgrade() -> None:
    counters = _run("SELECT name, seq FROM sqlite_sequence").all()
    _add_tables()
    _add_columns()
    _convert_studies()
    _convert_images()
    _convert_results()
    _remember_removed_studies()
    _drop_columns()
    # Copying a table restarts its counter, and the audit trail refers to the numbers of studies that have gone.
    for counter in counters:
        _run("DELETE FROM sqlite_sequence WHERE name = ?", counter.name)
        _run("INSERT INTO sqlite_sequence VALUES (?, ?)", counter.name, counter.seq)


def _run(statement: str, *values: object) -> sa.CursorResult[Any]:
    return op.get_bind().exec_driver_sql(statement, values)


def _rows(query: str) -> Iterator[Any]:
    """A few at a time. The query's first column is its table's id."""
    last = 0
    while rows := _run(f"SELECT * FROM ({query}) WHERE id > ? ORDER BY id LIMIT 500", last).all():
        yield from rows
        last = rows[-1].id


def _required(name: str, kind: Any, default: str | None = None) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, server_default=default)


def _add_tables() -> None:
    def numbered(name: str, *columns: sa.Column[Any]) -> None:
        op.create_table(name, *columns, sa.Column("id", sa.Integer, primary_key=True), sqlite_autoincrement=True)

    def child_of(parent: str, name: str) -> sa.Column[Any]:
        return sa.Column(
            name, sa.Integer, sa.ForeignKey(f"{parent}.id", ondelete="CASCADE"), nullable=False, index=True
        )

    flags = (_required(name, sa.Boolean) for name in ("was_pulled", "is_waiting", "is_served"))
    numbered("senders", child_of("studies", "study_id"), _required("title", sa.String), *flags)
    outcome = (_required("analysis", sa.String), _required("at", sa.Double), _required("data", sa.String))
    numbered("outcomes", child_of("images", "image_id"), *outcome)
    numbered("alerts", _required("study_id", sa.Integer), _required("text", sa.String))
    numbered(
        "past_results",
        *(_required(name, sa.String) for name in ("kind", "sop_uid", "peer")),
        *(sa.Column(name, sa.String) for name in ("study_key", "patient_key", "issuer_key", "content_key")),
        _required("still_holds", sa.Boolean),
    )
    op.create_table("rejected_images", sa.Column("key", sa.String, primary_key=True), _required("reason", sa.String))
    for table, column in (("senders", "is_waiting"), ("alerts", "text"), ("past_results", "study_key")):
        op.create_index(f"ix_{table}_{column}", table, [column])


def _add_columns() -> None:
    columns = {
        "studies": [
            _required("issuer", sa.String, ""),
            _required("waiting_since", sa.Double, "0"),
            _required("views_of_others", sa.Integer, "0"),
            _required("views_purged", sa.Integer, "0"),
        ],
        "images": [
            _required("kind", sa.String, "presentation"),
            _required("is_in_doubt", sa.Boolean, "0"),
            _required("queued_at", sa.Double, "0"),
            *(sa.Column(name, sa.String) for name in ("details_digest", "rejection")),
        ],
        "results": [
            _required("predecessors", sa.JSON, "[]"),
            _required("queued_at", sa.Double, "0"),
            *(sa.Column(name, sa.String) for name in ("content_digest", "seal")),
        ],
        "deliveries": [_required("possible_copies", sa.Integer, "0")],
        "pulls": [_required("is_scheduled", sa.Boolean, "0")],
        "purged_images": [
            _required("is_in_latest_exam", sa.Boolean, "1"),
            *(sa.Column(f"{name}_key", sa.String) for name in ("study", "patient", "issuer", "uid", "details")),
        ],
    }
    for table, added in columns.items():
        for column in added:
            op.add_column(table, column)
    op.create_index("ix_purged_images_study_key", "purged_images", ["study_key"])


def _convert_studies() -> None:
    """The audit trail knows every peer that sent a study."""
    _run("UPDATE studies SET waiting_since = ?", time.time())
    for study in _rows("SELECT id, sender, routes, state, is_background FROM studies WHERE NOT is_trial"):
        sent = "SELECT actor FROM events WHERE study_id = ? AND action IN ('sent', 'sent again') AND detail NOT LIKE ?"
        titles = _run(sent, study.id, "%, object%").scalars().all() or [study.sender]
        flags = (study.is_background, study.state != "closed", any(json.loads(study.routes).values()))
        for title in dict.fromkeys(titles):
            _run("INSERT INTO senders VALUES (?, ?, ?, ?, ?, NULL)", study.id, title, *flags)


def _convert_images() -> None:
    now = time.time()
    _run("UPDATE images SET kind = 'processing' WHERE for_processing")
    _run("UPDATE images SET kind = 'synthetic' WHERE instr(header, ?)", b"GENERATED_2D")
    _run("UPDATE images SET reason = NULL WHERE state = 'held'")
    _run("UPDATE images SET queued_at = ? WHERE state = 'queued'", now)
    _run(
        "UPDATE images SET is_in_doubt = 1 WHERE state = 'queued' AND EXISTS (SELECT 1 FROM images AS earlier "
        "WHERE earlier.sop_uid = images.sop_uid AND earlier.study_id = images.study_id AND earlier.id < images.id "
        "AND earlier.state != 'replaced' AND earlier.earlier_pixel_digest IS NULL)"
    )
    for image in _rows("SELECT id, study_id, header, findings FROM images"):
        if _ISSUER_TAG in image.header:
            issuer = pydicom.dcmread(io.BytesIO(image.header), force=True).get("IssuerOfPatientID", "")
            _run("UPDATE studies SET issuer = ? WHERE id = ? AND issuer = ''", str(issuer).strip(), image.study_id)
        for analysis, outcome in _outcomes(json.loads(image.findings)).items() if image.findings else ():
            _run("INSERT INTO outcomes VALUES (?, ?, ?, ?, NULL)", image.id, analysis, now, json.dumps(outcome))


def _outcomes(findings: dict[str, Any]) -> dict[str, Any]:
    candidates, version = findings["candidates"], findings["model_version"]
    if rule := findings.get("pairing_rule"):
        grading = {"pairing_weight": rule["weight"], **{key: rule[key] for key in ("thresholds", "neutral_support")}}
    else:  # 0.1.0 kept each candidate's grade and not the thresholds, so take those that give the same grades
        unmarked = {
            point: [each["certainty"] for each in candidates if not _is_marked(each, point)] for point in _POINTS
        }
        grading = {"thresholds": {point: max(certainties, default=0.0) for point, certainties in unmarked.items()}}
    alone = [
        {key: each[key] for key in ("centre", "outline", "long_axis_mm", "area_mm2", "over_muscle")}
        | {"certainty": each.get("certainty_alone") or each["certainty"]}
        for each in candidates
    ]
    return {
        "anatomy": {
            "model_version": version,
            "regions": {name: findings[name] for name in ("breast", "muscle") if findings[name]},
            "facts": {"chest_wall_on_left": findings["chest_wall_on_left"]},
        },
        "masses": {
            "model_version": version,
            "findings": sorted(alone, key=lambda each: -each["certainty"]),
            "grading": grading,
        },
    }


def _is_marked(candidate: dict[str, Any], point: str) -> bool:
    return candidate["strictest_point"] in _POINTS[: _POINTS.index(point) + 1]


def _convert_results() -> None:
    _run("UPDATE deliveries SET possible_copies = 1 WHERE state IN ('delivered', 'committing')")
    _run("UPDATE results SET state = 'superseded' WHERE NOT is_current")
    superseded = "result_id IN (SELECT id FROM results WHERE state = 'superseded')"
    _run(f"UPDATE deliveries SET state = 'delivered' WHERE state = 'committing' AND {superseded}")
    _run(f"UPDATE deliveries SET state = 'cancelled' WHERE state IN ('waiting', 'undeliverable') AND {superseded}")
    # The rest of a set that is half built would number its marks in another way, so such a study closes again.
    unbuilt = "SELECT study_id FROM results WHERE state = 'pending'"
    _run(f"UPDATE studies SET state = 'closing' WHERE state = 'closed' AND id IN ({unbuilt})")
    _run("UPDATE results SET queued_at = ? WHERE state = 'pending'", time.time())
    files = context.config.attributes["files"]
    for result in _rows(
        "SELECT results.id AS id, kind, image_ids, predecessor_uid, file, operating_point "
        "FROM results JOIN studies ON studies.id = study_id WHERE is_current"
    ):
        _run(
            "UPDATE results SET predecessors = ?, seal = ?, content_digest = ? WHERE id = ?",
            json.dumps([result.predecessor_uid] if result.predecessor_uid else []),
            seal_of(files / result.file),
            _segmentation_digest(result) if result.kind == "seg" else None,
            result.id,
        )


def _segmentation_digest(result: Any) -> str | None:
    """So that a SEG which has gone out is not sent again, if it still says what its exam says."""
    image = _run("SELECT * FROM images WHERE id = ?", *json.loads(result.image_ids)).first()
    if not image or not image.findings:
        return None
    shown = [each for each in json.loads(image.findings)["candidates"] if _is_marked(each, result.operating_point)]
    marks = [
        (f"Candidate {number}", f"{min(max(each['certainty'], 0.01), 0.99):.0%}", tuple(map(float, each["centre"])))
        for number, each in enumerate(shown, 1)
    ]
    return content_digest((image.sop_uid, image.header_digest, None, image.pixel_digest), marks)


def _remember_removed_studies() -> None:
    """The audit trail knows which results they had, though not for which patient."""
    key = _run("SELECT value FROM facts WHERE name = 'digest key'").scalar()
    for event in _rows(
        "SELECT id, study_uid, actor, detail, EXISTS (SELECT 1 FROM events AS last "
        "WHERE last.study_id = events.study_id AND last.action = 'purged') AS was_purged FROM events "
        "WHERE action = 'received' AND study_id NOT IN (SELECT id FROM studies)"
    ):
        kind, _, sop_uid = event.detail.partition(" ")
        if kind in _KINDS:
            values = (kind, sop_uid, event.actor, keyed_digest(str(key), event.study_uid), event.was_purged)
            _run(
                "INSERT INTO past_results (kind, sop_uid, peer, study_key, still_holds) VALUES (?, ?, ?, ?, ?)", *values
            )


def _drop_columns() -> None:
    """By copying each table, which works in any SQLite. A copy keeps neither collations nor the counter by itself."""
    caseless = [_required(name, sa.String(collation="NOCASE")) for name in ("patient_id", "accession")]
    for table, columns in {
        "studies": ("patient_key", "routes", "reported_at"),
        "images": ("for_processing", "encoded_digest", "earlier_pixel_digest", "findings"),
        "results": ("predecessor_uid", "is_current"),
        "purged_images": ("encoded_digest",),
    }.items():
        with op.batch_alter_table(
            table,
            recreate="always",
            reflect_args=tuple(caseless) if table == "studies" else (),
            table_kwargs={"sqlite_autoincrement": table != "purged_images"},
        ) as batch:
            for column in columns:
                batch.drop_column(column)
