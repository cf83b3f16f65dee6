"""What an admin can do to a study."""

from typing import Literal

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from dicomnode.config import Config
from dicomnode.errors import UserError
from dicomnode.ledger import transitions
from dicomnode.ledger.database import Ledger, record
from dicomnode.ledger.schema import (
    PEER_GONE,
    Delivery,
    Fact,
    Image,
    PastResult,
    PeerStatus,
    Pull,
    Result,
    Sender,
    Study,
)
from dicomnode.service import records
from dicomnode.service.catching_up import since_fact
from dicomnode.service.memory import Memory
from dicomnode.service.planning import advance
from dicomnode.service.retention import remove_study
from dicomnode.service.routing import is_excluded, owed_for

Action = Literal["retry", "resend", "analyse-again", "download", "delete"]


def available(study: Study, config: Config) -> set[Action]:
    """Those that would do something now."""
    is_closed, results = study.state == "closed", {result.state for result in study.current_results}
    is_owed = any(owed_for(sender, study, config) for sender in study.senders)
    applies: dict[Action, object] = {
        "retry": _stored_views(study, "failed") or _unsent(study) or "failed" in results,
        "resend": is_closed and results and is_owed,
        "analyse-again": is_closed and _stored_views(study, "analysed", "failed"),
        "download": study.is_built and "written" in results,
        "delete": True,
    }
    return {action for action, does in applies.items() if does}


def studies_to_retry(session: Session) -> list[Study]:
    failed = select(Image.study_id).where(Image.state == "failed", Image.file.is_not(None))
    unbuilt = select(Result.study_id).where(Result.state == "failed")
    unsent = select(Result.study_id).join(Delivery).where(Delivery.state.in_(("waiting", "undeliverable")))
    return list(session.scalars(select(Study).where(Study.id.in_(failed.union(unbuilt, unsent)))))


def retry(session: Session, study: Study, actor: str) -> int:
    """Failed images are analysed again, and objects that have not arrived go out now. Returns how many."""
    failed, unsent = _stored_views(study, "failed"), _unsent(study)
    _queue_again(study, failed)
    for result in study.results:
        if result.state == "failed":
            transitions.rebuild_result(result)
    for delivery in unsent:
        transitions.owe(delivery)
    record(session, study, actor, "retried", f"images and objects: {len(failed) + len(unsent)}")
    return len(failed) + len(unsent)


def resend(session: Session, ledger: Ledger, config: Config, study: Study, actor: str) -> int:
    """All that the peers take now. Objects that exist keep their UIDs."""
    _ask_for_results(study)
    advance(session, ledger, config, study)
    deliveries = [
        each for each in _current_deliveries(study) if config.peer(each.peer) and not is_excluded(each, config)
    ]
    for delivery in deliveries:
        transitions.owe(delivery)
    record(session, study, actor, "resent", f"objects: {len(deliveries)}")
    return len(deliveries)


def analyse_again(session: Session, ledger: Ledger, study: Study, actor: str) -> int:
    """With today's models and operating point. The new reports name the old ones as their predecessors."""
    images = _stored_views(study, "analysed", "failed")
    if not images and any(image.state == "queued" for image in study.views):
        return 0
    if not images:
        raise UserError("this study has no image that can be analysed again")
    _queue_again(study, images)
    for result in study.current_results:
        result.content_digest = None
    Memory(session, ledger, study).ask_anew()
    _ask_for_results(study)
    record(session, study, actor, "asked to analyse again", f"images: {len(images)}")
    return len(images)


def delete(session: Session, ledger: Ledger, study: Study, actor: str) -> None:
    Memory(session, ledger, study).keep_after_delete()
    records.remove_all_of(session, ledger, study)
    remove_study(session, study, actor, "deleted")


def rename_peer(session: Session, old: str, new: str) -> None:
    """What was sent or owed under a mistyped title belongs to the right one."""
    session.execute(update(Sender).filter_by(title=old).values(title=new))
    session.execute(update(Study).filter_by(sender=old).values(sender=new))
    for table in (Delivery, PastResult, Pull):
        session.execute(update(table).filter_by(peer=old).values(peer=new))
    session.execute(update(PeerStatus).prefix_with("OR REPLACE").filter_by(ae_title=old).values(ae_title=new))
    session.execute(update(Fact).prefix_with("OR REPLACE").filter_by(name=since_fact(old)).values(name=since_fact(new)))


def _stored_views(study: Study, *states: str) -> list[Image]:
    return [image for image in study.views if image.state in states and image.file]


def _unsent(study: Study) -> list[Delivery]:
    unsent = (each for each in _current_deliveries(study) if each.state in ("waiting", "undeliverable"))
    return [each for each in unsent if each.error != PEER_GONE]


def _queue_again(study: Study, images: list[Image]) -> None:
    for image in images:
        transitions.queue_image(image)
    if images and study.state == "closed":
        transitions.begin_closing(study)


def _ask_for_results(study: Study) -> None:
    for sender in study.senders:
        sender.is_waiting = True


def _current_deliveries(study: Study) -> list[Delivery]:
    return [delivery for result in study.current_results for delivery in result.deliveries]
