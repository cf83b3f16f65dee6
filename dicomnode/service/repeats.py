"""What an image is to an earlier one with the same UID."""

from pathlib import Path
from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from dicomnode.config import Config
from dicomnode.errors import NotAnalysable
from dicomnode.exam.patients import is_one_patient
from dicomnode.ledger import transitions
from dicomnode.ledger.alerts import raise_alert
from dicomnode.ledger.database import Ledger
from dicomnode.ledger.schema import Image, Study
from dicomnode.reading.description import Description, describe
from dicomnode.reading.encoded_pixels import have_same_encoded_pixels
from dicomnode.service.exams import patient_of
from dicomnode.service.memory import Memory
from dicomnode.service.routing import destinations_of

_WRONG_PATIENT = "results went to {} under another patient than its images now name. Remove those from the PACS."


def compare(
    earlier: Image, received: Description, files: Path, name: str
) -> Literal["repeat", "in doubt", "correction"]:
    """With the earlier file as it is now, so that one that is lost or damaged gets replaced."""
    if not earlier.file:
        is_alike = (earlier.header_digest, earlier.reason) == (received.header_digest, received.reason)
        return "repeat" if earlier.state == "skipped" and is_alike else "correction"
    try:
        stored = describe(files / earlier.file)
    except (NotAnalysable, OSError):
        return "correction"
    if (stored.header_digest, stored.details_digest) != (received.header_digest, received.details_digest):
        return "correction"
    if have_same_encoded_pixels(files / earlier.file, files / name):
        return "repeat"
    # Other bytes may be the same pixels in another encoding. That matters once results may rest on them.
    return "in doubt" if earlier.state in ("analysed", "failed") else "correction"


def take_from_other_studies(
    session: Session, ledger: Ledger, config: Config, study: Study, sender: str, sop_uid: str
) -> None:
    """A sender corrects only what it shares a destination with. Another archive's copy is that archive's own."""
    destinations = destinations_of(sender, config)
    misled = Memory(session, ledger, study).holders_under_another_patient(sop_uid) & destinations
    if misled:
        raise_alert(session, study, _WRONG_PATIENT.format(", ".join(sorted(misled))))
    elsewhere = select(Image).join(Study).where(Study.id != study.id, Study.is_trial == study.is_trial)
    for image in session.scalars(elsewhere.where(Image.sop_uid == sop_uid, Image.state != "replaced")).all():
        other = image.study
        unrelated = [each for each in other.senders if destinations.isdisjoint(destinations_of(each.title, config))]
        if not image.is_view or (unrelated and unrelated == other.senders):
            continue
        holders = {peer for result in other.results if image.id in result.image_ids for peer in result.holders}
        misled = holders.difference(*(destinations_of(each.title, config) for each in unrelated))
        if misled and not is_one_patient(patient_of(study), patient_of(other)):
            raise_alert(session, other, _WRONG_PATIENT.format(", ".join(sorted(misled))))
        if unrelated:
            other.senders = unrelated
        else:
            transitions.replace_image(session, image, "it was sent again under another patient or study")
            transitions.open_study(other)
