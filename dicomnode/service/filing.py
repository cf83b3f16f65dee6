"""Entering a received object in the ledger."""

from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from dicomnode.config import Config
from dicomnode.exam.patients import is_one_patient
from dicomnode.exam.views import view_name
from dicomnode.kinds import ImageState
from dicomnode.ledger import transitions
from dicomnode.ledger.database import Ledger, record
from dicomnode.ledger.schema import Image, NameWord, RejectedImage, Sender, Study
from dicomnode.reading.description import Description
from dicomnode.service import repeats
from dicomnode.service.exams import choice_of, counted_images, patient_of
from dicomnode.service.memory import Memory
from dicomnode.service.planning import advance
from dicomnode.spelling import name_words

_MOST_OBJECTS_LISTED = 500  # of a study; further slices, and objects that are no views, are accepted without a row


@dataclass(frozen=True)
class Origin:
    actor: str
    is_trial: bool
    is_background: bool = False


@dataclass(frozen=True)
class Filed:
    study: Study
    keeps_file: bool = False
    refusal: str | None = None


@dataclass(frozen=True)
class Filing:
    """One object, in one transaction."""

    session: Session
    ledger: Ledger
    config: Config
    origin: Origin
    received: Description

    def file(self, name: str) -> Filed:
        study, limit = self._study(), self.config.node.max_images_per_study
        if not self.received.is_view:
            return self._file_other_object(study)
        if self.received.kind == "tomosynthesis":
            return Filed(study) if self._is_surplus_slice(study) else self._file_view(study, name)
        if self.received.is_damaged:
            return self._turn_away(study, "failed", str(self.received.reason))
        stored = {image.sop_uid for image in _limited_views(study) if image.state != "refused"}
        if len(stored - {self.received.sop_uid}) >= limit:
            return self._turn_away(study, "refused", f"the study has more than {limit} images")
        return self._file_view(study, name)

    def refuse(self, reason: str) -> Filed:
        """For a view that the node could not store."""
        return self._turn_away(self._study(), "refused", f"the node refused it: {reason}")

    def _file_view(self, study: Study, name: str) -> Filed:
        received, before = self.received, _make_up(study)
        repeats.take_from_other_studies(
            self.session, self.ledger, self.config, study, self.origin.actor, received.sop_uid
        )
        earlier = next((image for image in study.views if image.sop_uid == received.sop_uid), None)
        verdict = repeats.compare(earlier, received, self.ledger.files, name) if earlier else "new"
        for image in study.images:  # the latest copy decides, so one that was still in doubt gives way in any case
            if image.sop_uid == received.sop_uid and (
                image.is_in_doubt or (image is earlier and verdict == "correction")
            ):
                transitions.replace_image(self.session, image, "it was sent again")
        if earlier and verdict == "repeat":
            record(self.session, study, self.origin.actor, "sent again", f"image {earlier.id}")
        elif received.reason:
            self._add(study, "skipped", received.reason)
        elif verdict == "in doubt":
            self._add(study, "queued", None, name, is_in_doubt=True)
        elif (image := self._add(study, "held", None, name)).kind != "processing" and image in counted_images(study):
            transitions.queue_image(image)
        self._note_sender(study)
        self._follow_up(study, before)
        return Filed(study, keeps_file=verdict != "repeat" and not received.reason)

    def _is_surplus_slice(self, study: Study) -> bool:
        """Whether it is more of a tomosynthesis view that a full list already names."""
        received = self.received
        if received.kind != "tomosynthesis" or len(study.images) < _MOST_OBJECTS_LISTED:
            return False
        is_named = any(
            (image.kind, image.laterality, image.view) == (received.kind, received.laterality, received.view)
            for image in study.views
        )
        return is_named and all(image.sop_uid != received.sop_uid for image in study.views)

    def _turn_away(self, study: Study, state: ImageState, reason: str) -> Filed:
        """The reports name it, unless the node has or had a sound copy."""
        sop_uid, before = self.received.sop_uid, _make_up(study)
        is_known = any(image.sop_uid == sop_uid for image in study.views)
        limit = self.config.node.max_images_per_study
        has_room = len(_limited_views(study)) <= limit and not self._is_surplus_slice(study)
        if has_room and not is_known and not Memory(self.session, self.ledger, study).knows(sop_uid):
            self._add(study, state, reason)
            self._note_sender(study)
            self._follow_up(study, before)
        return Filed(study, refusal=reason)

    def _file_other_object(self, study: Study) -> Filed:
        is_listed = any(image.sop_uid == self.received.sop_uid for image in study.images)
        if not is_listed and len(study.images) < _MOST_OBJECTS_LISTED:
            self._add(study, "skipped", "a rejection note" if self.received.rejections else self.received.reason)
        if self.received.rejections:
            self._reject(study)
        return Filed(study)

    def _reject(self, study: Study) -> None:
        rejections = self.received.rejections
        for sop_uid, reason in rejections.items():
            self.session.merge(RejectedImage(key=self._rejection_key(study, sop_uid), reason=reason))
        for each in self._studies_with_this_uid():
            before = _make_up(each)
            for image in each.images:
                if image.sop_uid in rejections and not image.rejection:
                    image.rejection = rejections[image.sop_uid]
                    record(self.session, each, self.origin.actor, "rejected", f"image {image.id}: {image.rejection}")
            self._follow_up(each, before)

    def _rejection_key(self, study: Study, sop_uid: str) -> str:
        """A note in a trial must not reach the live study, nor a later trial."""
        return self.ledger.keyed_digest(study.id if study.is_trial else study.study_uid, sop_uid)

    def _follow_up(self, study: Study, before: tuple[list[int], ...]) -> None:
        """Only a change to what the reports would list opens the study again."""
        if _make_up(study) != before:
            transitions.open_study(study)
        advance(self.session, self.ledger, self.config, study)

    def _add(
        self, study: Study, state: ImageState, reason: str | None, file: str | None = None, is_in_doubt: bool = False
    ) -> Image:
        received = self.received
        rejected = self.session.get(RejectedImage, self._rejection_key(study, received.sop_uid))
        image = Image(
            sop_uid=received.sop_uid,
            is_view=received.is_view,
            laterality=received.laterality,
            view=received.view,
            kind=received.kind,
            exposures=received.exposures,
            header=received.header,
            header_digest=received.header_digest,
            details_digest=received.details_digest,
            is_in_doubt=is_in_doubt,
            file=file,
            reason=reason,
            rejection=rejected and rejected.reason,
        )
        transitions.add_image(self.session, study, image, state)
        if image.is_view:
            study.accession, study.study_date = received.accession, received.study_date
        what = view_name(image.laterality, image.view) if image.is_view else "object"
        detail = f"image {image.id}, {what}" + (f", {state}: {reason}" if reason else "")
        record(self.session, study, self.origin.actor, "sent", detail)
        return image

    def _note_sender(self, study: Study) -> None:
        study.is_background &= self.origin.is_background
        if study.is_trial:
            return
        if not (sender := next((each for each in study.senders if each.title == self.origin.actor), None)):
            study.senders.append(sender := Sender(title=self.origin.actor, was_pulled=False, is_served=False))
        sender.is_waiting = True
        sender.was_pulled |= self.origin.is_background

    def _studies_with_this_uid(self) -> list[Study]:
        alike = select(Study).filter_by(study_uid=self.received.study_uid, is_trial=self.origin.is_trial)
        return list(self.session.scalars(alike.order_by(Study.id)))

    def _study(self) -> Study:
        """The patient's part of the study. It keeps the fullest form of the name, to compare later ones with."""
        patient = self.received.patient
        study = next(
            (each for each in self._studies_with_this_uid() if is_one_patient(patient_of(each), patient)), None
        )
        if study:
            study.issuer = study.issuer or patient.issuer
            if patient.name == study.patient_name:
                return study
            study.patient_name = max(study.patient_name, patient.name, key=len)
            lacking = name_words(patient.name) - {each.word for each in study.name_words}
            study.name_words += [NameWord(word=word) for word in lacking]
            return study
        study = Study(
            study_uid=self.received.study_uid,
            is_trial=self.origin.is_trial,
            is_background=self.origin.is_background,
            sender=self.origin.actor,
            patient_id=patient.id,
            issuer=patient.issuer,
            patient_name=patient.name,
            name_words=[NameWord(word=word) for word in name_words(patient.name)],
            accession=self.received.accession,
            study_date=self.received.study_date,
            operating_point=self.config.analysis.operating_point,
        )
        transitions.add_study(self.session, study)
        return study


def _limited_views(study: Study) -> list[Image]:
    """Those that max_images_per_study counts."""
    return [image for image in study.views if image.kind != "tomosynthesis"]


def _make_up(study: Study) -> tuple[list[int], ...]:
    choice = choice_of(study)
    return tuple([view.image_id for view in views] for views in (choice.counted, choice.rejected))
