"""Every change of a study's, image's, result's or delivery's state. docs/states.md is drawn from these tables."""

import time
from typing import Any

from sqlalchemy.orm import Session

from dicomnode.findings import Outcomes
from dicomnode.kinds import ImageState
from dicomnode.ledger.database import discard, record
from dicomnode.ledger.schema import Delivery, Image, Result, StoredOutcome, Study

_REPLACED = "corrected"
_SUPERSEDED = "the exam changed"
_EXCLUDED = "superseded or excluded"
MOVES: dict[type, dict[tuple[str | None, str], str]] = {
    Study: {
        (None, "closed"): "its first object",
        ("closed", "open"): "its views change",
        ("open", "closing"): "complete or quiet",
        ("closing", "open"): "its views change",
        ("closing", "closed"): "no image is queued",
        ("closed", "closing"): "Retry, Analyse again, or a change under another patient",
    },
    Image: {
        (None, "queued"): "a view",
        (None, "held"): "another may stand in",
        (None, "skipped"): "not for the networks",
        (None, "failed"): "damaged",
        (None, "refused"): "not stored",
        ("held", "queued"): "none stands in at closing",
        ("queued", "analysed"): "outcomes stored",
        ("queued", "failed"): "no attempt is left",
        ("analysed", "queued"): "Analyse again",
        ("failed", "queued"): "Retry",
        **{(state, "replaced"): _REPLACED for state in ("queued", "held", "analysed", "skipped", "failed", "refused")},
    },
    Result: {
        (None, "pending"): "planned",
        ("pending", "written"): "built",
        ("pending", "failed"): "no attempt is left",
        ("written", "pending"): "its file is damaged",
        ("failed", "pending"): "owed again",
        **{(state, "superseded"): _SUPERSEDED for state in ("pending", "written", "failed")},
    },
    Delivery: {
        (None, "waiting"): "owed",
        (None, "withheld"): "sent before a purge",
        ("waiting", "committing"): "stored",
        ("waiting", "delivered"): "stored",
        ("committing", "delivered"): "committed, or superseded",
        ("committing", "waiting"): "not committed",
        **{
            (state, "undeliverable"): "refused for days, not built, or its peer is gone"
            for state in ("waiting", "committing")
        },
        **{(state, "cancelled"): _EXCLUDED for state in ("waiting", "committing", "undeliverable")},
        **{(state, "delivered"): "it was on its way" for state in ("cancelled", "undeliverable")},
        **{(state, "waiting"): "Resend" for state in ("delivered", "withheld", "cancelled", "undeliverable")},
    },
}


def _move(row: Any, state: str) -> None:
    if row.state != state and (row.state, state) not in MOVES[type(row)]:
        raise RuntimeError(f"a {type(row).__name__} cannot go from {row.state} to {state}")
    row.state = state


def add_study(session: Session, study: Study) -> None:
    _move(study, "closed")
    session.add(study)
    session.flush()


def open_study(study: Study) -> None:
    if study.state == "closed":
        study.waiting_since = time.time()
    _move(study, "open")
    study.last_image_at = time.time()


def begin_closing(study: Study) -> None:
    if study.state == "closed":
        study.waiting_since = time.time()
    _move(study, "closing")


def close_study(study: Study) -> None:
    _move(study, "closed")


def add_image(session: Session, study: Study, image: Image, state: ImageState) -> None:
    _move(image, state)
    study.images.append(image)
    session.flush()


def queue_image(image: Image) -> None:
    _move(image, "queued")
    image.reason, image.attempts, image.queued_at = None, 0, time.time()


def finish_image(image: Image, outcomes: Outcomes, pixel_digest: str) -> None:
    _move(image, "analysed")
    image.pixel_digest, image.is_in_doubt = pixel_digest, False
    image.outcomes += [StoredOutcome(analysis=name, data=each.model_dump_json()) for name, each in outcomes.items()]


def fail_image(image: Image, reason: str) -> None:
    _move(image, "failed")
    image.reason, image.pixel_digest, image.is_in_doubt = reason, None, False


def replace_image(session: Session, image: Image, reason: str) -> None:
    _move(image, "replaced")
    record(session, image.study, "node", "replaced", f"image {image.id}: {reason}")
    discard(session, image.file)
    image.reason, image.file, image.is_in_doubt = reason, None, False


def add_result(study: Study, result: Result) -> None:
    _move(result, "pending")
    study.results.append(result)


def finish_result(result: Result, seal: str) -> None:
    _move(result, "written")
    result.seal = seal


def rebuild_result(result: Result) -> None:
    _move(result, "pending")
    result.attempts, result.queued_at = 0, time.time()


def fail_result(session: Session, result: Result, reason: str) -> None:
    _move(result, "failed")
    discard(session, result.file)
    for delivery in result.deliveries:
        if delivery.is_owed:
            give_up(delivery, f"it could not be built: {reason}")


def supersede(session: Session, result: Result) -> None:
    """It is never sent from now on, so that it cannot arrive after the result that takes its place."""
    _move(result, "superseded")
    discard(session, result.file)
    for delivery in result.deliveries:
        if delivery.state == "committing":
            deliver(delivery)
        elif delivery.state in ("waiting", "undeliverable"):
            cancel(delivery)
        if delivery.possible_copies:
            detail = f"{result.kind} {result.sop_uid} to {delivery.peer}, which is now out of date"
            record(session, result.study, "node", "had sent", detail)


def add_delivery(result: Result, peer: str, is_withheld: bool) -> None:
    result.deliveries.append(delivery := Delivery(peer=peer, possible_copies=0))
    if is_withheld:
        _move(delivery, "withheld")
        delivery.error = "the peer got it before the study was purged"
    else:
        owe(delivery)


def owe(delivery: Delivery) -> None:
    """It goes out at once."""
    if delivery.state != "waiting":
        delivery.created_at, delivery.refused_since, delivery.error = time.time(), None, None
    _move(delivery, "waiting")
    delivery.due_at, delivery.attempts, delivery.ended_at = 0.0, 0, None
    if delivery.result.state == "failed":
        rebuild_result(delivery.result)


def postpone(delivery: Delivery, seconds: float, error: str) -> None:
    _move(delivery, "waiting")
    delivery.attempts += 1
    delivery.due_at, delivery.error = time.monotonic() + seconds, error


def await_commitment(delivery: Delivery, transaction_uid: str, seconds: float) -> None:
    _move(delivery, "committing")
    delivery.transaction_uid, delivery.due_at = transaction_uid, time.monotonic() + seconds


def deliver(delivery: Delivery) -> None:
    _move(delivery, "delivered")
    delivery.ended_at, delivery.error = time.time(), None


def give_up(delivery: Delivery, error: str) -> None:
    _move(delivery, "undeliverable")
    delivery.ended_at, delivery.error = time.time(), error


def cancel(delivery: Delivery) -> None:
    _move(delivery, "cancelled")
    delivery.ended_at, delivery.error = time.time(), None
