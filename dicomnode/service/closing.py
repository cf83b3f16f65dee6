"""When a study is complete, and what happens then."""

import time
from collections.abc import Iterable

from sqlalchemy.orm import Session

from dicomnode.ledger.actions import withdraw
from dicomnode.ledger.database import discard, record
from dicomnode.ledger.schema import Image, Study
from dicomnode.network.receiving import Transfer
from dicomnode.reading.views import STANDARD_VIEWS
from dicomnode.service.planning import plan
from dicomnode.twins import TWIN_REASON, views_to_report


def why_complete(
    study: Study, transfers: Iterable[Transfer], quiet_seconds: float, listening_since: float
) -> str | None:
    # Time in which the node was down is not quiet: the sender may be waiting to go on.
    is_quiet = time.time() - max(study.last_image_at, listening_since) >= quiet_seconds
    carriers = [transfer for transfer in transfers if study.id in transfer.study_ids]
    present = {(view.laterality, view.view) for view in study.views if view.file and not view.for_processing}
    if present.issuperset(STANDARD_VIEWS) and not carriers and not study.reported_at:
        reason = "the four standard views are in"
    elif study.is_trial and not carriers and not study.is_background:
        reason = "the upload has ended"
    # An association that has moved on to other studies may stay open all day.
    elif is_quiet and all(transfer.latest_study_id != study.id for transfer in carriers):
        reason = f"no image for {quiet_seconds:g} s"
    else:
        return None
    arriving = (spool.study_uid() for transfer in transfers for spool in transfer.spools.copy())
    return None if study.study_uid in arriving else reason


def advance(session: Session, study: Study) -> None:
    """Close a complete study once its analyses have ended, and plan whatever results are due."""
    if study.state == "closing":
        views = views_to_report(study.views)
        for image in study.views:
            if image.state == "held":
                image.state, image.reason = ("queued", None) if image in views else ("held", TWIN_REASON)
        if all(image.state != "queued" for image in study.views):
            study.state = "closed"
            study.reported_at = study.reported_at or (time.time() if views else None)
    plan(study)


def reopen(study: Study) -> None:
    study.state, study.last_image_at = "open", time.time()


def replace(session: Session, image: Image, reason: str) -> None:
    study = image.study
    record(session, study, "node", "replaced", f"image {image.id}: {reason}")
    discard(session, image.file)
    image.state, image.reason, image.file, image.earlier_pixel_digest = "replaced", reason, None, None
    withdraw(session, study, {image.id})
