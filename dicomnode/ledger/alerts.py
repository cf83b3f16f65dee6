"""Alerts about something that has happened. They stand until an admin dismisses them, even if the study goes."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from dicomnode.ledger import transitions
from dicomnode.ledger.database import record
from dicomnode.ledger.schema import IS_UNROUTABLE, PEER_GONE, Alert, Delivery, Sender, Study


def raise_alert(session: Session, study: Study, problem: str) -> None:
    text = f"Study {study.id} ({study.study_uid}): {problem}"
    if not study.is_trial and not session.scalar(select(Alert.id).filter_by(text=text)):
        session.add(Alert(study_id=study.id, text=text))
        record(session, study, "node", "raised an alert:", problem)


def raise_device_alert(session: Session, text: str) -> None:
    session.add(Alert(text=text))
    record(session, None, "node", "raised an alert:", text)


def dismiss(session: Session, actor: str, through: int | None = None) -> list[str]:
    """Those up to this number, or all. Studies and results stop waiting for peers that have left the config too."""
    raised = select(Alert).order_by(Alert.id)
    alerts = session.scalars(raised if through is None else raised.where(Alert.id <= through)).all()
    texts = [alert.text for alert in alerts]
    for alert in alerts:
        session.delete(alert)
    for sender in session.scalars(select(Sender).join(Study).where(IS_UNROUTABLE)).all():
        sender.is_waiting = False
        texts.append(
            f"Study {sender.study_id} cannot be routed, since {sender.title} is no peer. Only Resend sends it now."
        )
    for delivery in session.scalars(select(Delivery).filter_by(state="undeliverable", error=PEER_GONE)).all():
        transitions.cancel(delivery)
        texts.append(
            f"Study {delivery.result.study_id} has results for {delivery.peer}, which is no peer. They stay here."
        )
    for text in (texts := list(dict.fromkeys(texts))):
        record(session, None, actor, "dismissed the alert:", text)
    return texts
