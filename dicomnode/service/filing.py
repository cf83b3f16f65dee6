"""Entering a received object in the ledger: as new, as a repeat, or as a correction."""

from dataclasses import dataclass
from datetime import date, datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from dicomnode.config import Config, Peer
from dicomnode.ledger.database import Ledger, record
from dicomnode.ledger.queries import search_form
from dicomnode.ledger.schema import Image, PurgedImage, Study
from dicomnode.reading.description import Description
from dicomnode.reading.views import view_name
from dicomnode.service import closing
from dicomnode.service.planning import plan

_MOST_OBJECTS_LISTED = 500  # of a study; further objects that are no views are accepted without a row


@dataclass(frozen=True)
class Origin:
    actor: str
    peer: Peer | None
    is_trial: bool
    is_background: bool = False


@dataclass(frozen=True)
class Filed:
    study: Study | None
    keeps_file: bool = False
    refusal: str | None = None


def purge_key(ledger: Ledger, image: Image | Description) -> str:
    return ledger.keyed_digest(image.sop_uid, image.header_digest)


def file_object(
    session: Session, ledger: Ledger, config: Config, origin: Origin, received: Description, file: str
) -> Filed:
    refusal = received.reason if received.is_damaged else None
    earlier = session.scalars(
        select(Image)
        .join(Study)
        .where(Image.sop_uid == received.sop_uid, Image.state != "replaced", Study.is_trial == origin.is_trial)
        .order_by(Image.id)
    ).all()
    if earlier and (refusal or not received.is_view or _is_repeat(earlier[-1], received)):
        study = earlier[-1].study
        record(session, study, origin.actor, "sent again", f"image {earlier[-1].id}")
        if not refusal and _add_routes(session, study, config, origin):
            plan(study)
        return Filed(study, refusal=refusal)
    purged = None
    if not earlier and not origin.is_trial:
        purged = session.get(PurgedImage, purge_key(ledger, received))
        if purged and purged.encoded_digest == ledger.keyed_digest(received.encoded_digest):
            record(session, None, origin.actor, "sent again", "an image whose study has been purged")
            return Filed(None)

    study = _study_for(session, config, origin, received)
    reason, state = received.reason, "failed" if refusal else "skipped"
    if received.is_view and not earlier and len(study.views) >= config.node.max_images_per_study:
        refusal = reason = f"the study has more than {config.node.max_images_per_study} images"
        state = "failed"
        if len(study.views) > config.node.max_images_per_study:  # the report names the first that was refused
            return Filed(study, refusal=refusal)
    if not received.is_view and len(study.images) >= _MOST_OBJECTS_LISTED:
        return Filed(study)

    # The same header with other bytes may be the same pixels in another encoding. Only decoding tells.
    earlier_pixels = purged.pixel_digest if purged else None
    for image in earlier:
        if image.state == "analysed" and image.header_digest == received.header_digest and not reason:
            earlier_pixels = image.pixel_digest
        else:
            closing.replace(session, image, "it was sent again with other pixels or a corrected header")
            closing.reopen(image.study)  # another patient's study may have been waiting for this image
    if not reason:
        state = "held" if received.for_processing and not earlier_pixels else "queued"
    image = Image(
        sop_uid=received.sop_uid,
        is_view=received.is_view,
        laterality=received.laterality,
        view=received.view,
        for_processing=received.for_processing,
        exposures=received.exposures,
        header=received.header,
        header_digest=received.header_digest,
        encoded_digest=received.encoded_digest,
        earlier_pixel_digest=earlier_pixels,
        file=None if reason else file,
        state=state,
        reason=reason,
    )
    study.images.append(image)
    if received.is_view:
        closing.reopen(study)
        _add_routes(session, study, config, origin)
    session.flush()
    what = view_name(image.laterality, image.view) if image.is_view else "object"
    record(
        session, study, origin.actor, "sent", f"image {image.id}, {what}" + (f", {state}: {reason}" if reason else "")
    )
    return Filed(study, keeps_file=not reason, refusal=refusal)


def _is_repeat(earlier: Image, received: Description) -> bool:
    same_pixels = earlier.encoded_digest == received.encoded_digest or earlier.state == "skipped"
    was_refused = earlier.state == "failed" and not earlier.file
    return earlier.header_digest == received.header_digest and same_pixels and not was_refused


def _study_for(session: Session, config: Config, origin: Origin, received: Description) -> Study:
    identity = {"study_uid": received.study_uid, "patient_key": received.patient_key, "is_trial": origin.is_trial}
    if not (study := session.scalar(select(Study).filter_by(**identity))):
        study = Study(
            **identity,
            is_background=origin.is_background,
            sender=origin.actor,
            patient_id=received.patient_id,
            patient_name=received.patient_name,
            search_name=search_form(received.patient_name),
            accession=received.accession,
            study_date=received.study_date,
            operating_point=config.analysis.operating_point,
            routes={},
            state="closed",
        )
        session.add(study)
        session.flush()
    if received.is_view:
        study.accession, study.study_date = received.accession, received.study_date
        study.is_background &= origin.is_background
    return study


def _add_routes(session: Session, study: Study, config: Config, origin: Origin) -> bool:
    """Whether any peer is now owed more than before."""
    if origin.is_trial or not origin.peer:
        return False
    routes = dict(study.routes)
    for destination in config.destinations(origin.peer):
        kinds = destination.kinds_from(origin.peer)
        limits = [peer.max_study_age_days for peer in (origin.peer, destination) if peer.max_study_age_days is not None]
        if limits and _age_days(study) > min(limits) and not origin.is_background:
            kinds = []
            if destination.ae_title not in routes:
                record(session, study, "node", "withheld", f"results for {destination.ae_title}: the study is too old")
        routes[destination.ae_title] = list(dict.fromkeys([*routes.get(destination.ae_title, []), *kinds]))
    changed, study.routes = routes != study.routes, routes
    return changed


def _age_days(study: Study) -> int:
    """A study with no date counts as today's."""
    return (date.today() - datetime.strptime(study.study_date, "%Y%m%d").date()).days if study.study_date else 0
