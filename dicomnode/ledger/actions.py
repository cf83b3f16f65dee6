"""What an admin can do to a study."""

import json
import time

from sqlalchemy import String, select, update
from sqlalchemy.orm import Session

from dicomnode.errors import UserError
from dicomnode.ledger.database import discard, record
from dicomnode.ledger.schema import OWED, Delivery, Image, Result, Study


def studies_to_retry(session: Session) -> list[Study]:
    failed = select(Image.study_id).where(Image.state == "failed", Image.file.is_not(None))
    unbuilt = select(Result.study_id).where(Result.state == "failed")
    unsent = select(Result.study_id).join(Delivery).where(Delivery.state.in_(("waiting", "undeliverable")))
    return list(session.scalars(select(Study).where(Study.id.in_(failed.union(unbuilt, unsent)))))


def retry(session: Session, study: Study, actor: str) -> int:
    """Failed images are analysed again, and objects that have not arrived go out now. Returns how many."""
    failed = [image for image in study.views if image.state == "failed" and image.file]
    _requeue(session, study, failed)
    count = len(failed)
    for result in study.results:
        if result.state == "failed":
            result.state, result.attempts = "pending", 0
        for delivery in result.deliveries:
            if delivery.state in ("waiting", "undeliverable"):
                _send_now(delivery)
                count += 1
    record(session, study, actor, "retried", f"images and objects: {count}")
    return count


def resend(session: Session, study: Study, actor: str) -> int:
    """The same objects, with the same UIDs."""
    current = [result for result in study.results if result.is_current and result.state == "written"]
    deliveries = [each for result in current for each in result.deliveries if each.state != "cancelled"]
    for delivery in deliveries:
        _send_now(delivery)
    record(session, study, actor, "resent", f"objects: {len(deliveries)}")
    return len(deliveries)


def analyse_again(session: Session, study: Study, actor: str) -> int:
    """With today's models. The new reports name the old ones as their predecessors."""
    images = [image for image in study.views if image.state in ("analysed", "failed") and image.file]
    if not images:
        raise UserError("this study has no image that can be analysed again")
    _requeue(session, study, images)
    record(session, study, actor, "asked to analyse again", f"images: {len(images)}")
    return len(images)


def remove_study(session: Session, study: Study, actor: str, action: str = "deleted", reason: str = "") -> None:
    discard(session, *(image.file for image in study.images), *(result.file for result in study.results))
    record(session, study, actor, action, reason)
    session.delete(study)


def rename_peer(session: Session, old: str, new: str) -> None:
    """What was owed under a mistyped title goes to the right one."""
    session.execute(update(Delivery).filter_by(peer=old).values(peer=new))
    routed = select(Study).where(Study.routes.cast(String).contains(json.dumps(old), autoescape=True))
    for study in session.scalars(routed).all():
        study.routes = {new if peer == old else peer: kinds for peer, kinds in study.routes.items()}


def _requeue(session: Session, study: Study, images: list[Image]) -> None:
    for image in images:
        image.state, image.reason, image.findings, image.attempts = "queued", None, None, 0
    withdraw(session, study, {image.id for image in images})
    if images and study.state == "closed":
        study.state = "closing"


def _send_now(delivery: Delivery) -> None:
    if delivery.state != "waiting":
        delivery.created_at, delivery.refused_since = time.time(), None
    delivery.state, delivery.due_at, delivery.attempts, delivery.ended_at = "waiting", 0.0, 0, None


def withdraw(session: Session, study: Study, image_ids: set[int]) -> None:
    """Cancel the unsent results that rest on these images, and tell the admin what had gone out."""
    for result in study.results:
        if result.state == "cancelled" or image_ids.isdisjoint(result.image_ids):
            continue
        for delivery in result.deliveries:
            if delivery.state in ("delivered", "committing"):
                record(session, study, "node", "had sent", outdated(delivery))
                delivery.state = "delivered"
            elif delivery.state in (*OWED, "undeliverable"):
                delivery.state, delivery.ended_at = "cancelled", time.time()
        result.state, result.is_current = "cancelled", False
        discard(session, result.file)


def outdated(delivery: Delivery) -> str:
    return f"{delivery.result.kind} {delivery.result.sop_uid} to {delivery.peer}, which is now out of date"
