"""What the node remembers of studies that have left it: enough to know a repeat, and to name earlier reports."""

from collections.abc import Sequence
from typing import TypeVar

from sqlalchemy import select
from sqlalchemy.orm import Session

from dicomnode.ledger.database import Ledger
from dicomnode.ledger.schema import Image, PastResult, PurgedImage, Remembered, Result, Study
from dicomnode.service.exams import counted_images

R = TypeVar("R", bound=Remembered)


class Memory:
    """Of one patient's part of a study. Nothing is remembered of trials, or for them."""

    def __init__(self, session: Session, ledger: Ledger, study: Study) -> None:
        self._session, self._keyed, self._study = session, ledger.keyed_digest, study
        self._owner = {
            "study_key": self._keyed(study.study_uid),
            "patient_key": self._keyed(study.patient_id),
            "issuer_key": self._keyed(study.issuer) if study.issuer else None,
        }

    def results(self) -> list[PastResult]:
        return [each for each in self._of_the_study(PastResult) if self._is_own(each)]

    def knows(self, sop_uid: str) -> bool:
        return any(each.uid_key == self._keyed(sop_uid) for each in self._images())

    def views_absent(self) -> int:
        """How many images were analysed before the purge, and have not come again."""
        analysed = {each.uid_key for each in self._images() if each.pixel_digest}
        return len(analysed - {self._keyed(image.sop_uid) for image in self._study.images})

    def holders_under_another_patient(self, sop_uid: str) -> set[str]:
        """The peers that got results for this image when it was somebody else's."""
        images = [each for each in self._of_the_study(PurgedImage) if each.uid_key == self._keyed(sop_uid)]
        others = {(each.patient_key, each.issuer_key) for each in images if not self._is_own(each)}
        return {each.peer for each in self._of_the_study(PastResult) if (each.patient_key, each.issuer_key) in others}

    def holders_of_the_same(self, result: Result) -> set[str]:
        """The peers to which this result would say nothing new."""
        later = {
            peer
            for each in self._study.results
            if each.kind == result.kind and not each.is_current
            for peer in each.holders
        }
        alike = [each for each in self.results() if each.kind == result.kind and each.still_holds]
        if alike and not self._is_a_repeat():
            alike = [each for each in alike if each.content_key == self._keyed(result.content_digest)]
        return {each.peer for each in alike} - later

    def ask_anew(self) -> None:
        """From now on, no peer counts as having the study's results."""
        for past in self.results():
            past.still_holds = False

    def keep_after_purge(self) -> None:
        if any(result.holders for result in self._study.results) or not self._is_a_repeat():
            # This exam has taken the place of the remembered one, and may have lacked some of its views.
            current = {self._keyed(result.content_digest) for result in self._study.current_results}
            for past in self.results():
                past.still_holds &= past.content_key in current
            for purged in self._images():
                purged.is_in_latest_exam = False
        self._keep_results(still_hold=True)
        present = {self._keyed(image.sop_uid) for image in self._study.images}
        self._forget([each for each in self._images() if each.uid_key in present])
        counted = counted_images(self._study)
        # An image that could not be analysed gets another chance when it is sent again.
        for image in self._study.views:
            if image.state not in ("failed", "refused") and not image.rejection and not self._study.is_trial:
                purged = PurgedImage(
                    **self._owner,
                    key=self._key_of(image),
                    uid_key=self._keyed(image.sop_uid),
                    details_key=image.details_digest and self._keyed(image.details_digest),
                    pixel_digest=image.pixel_digest if image in counted else None,
                    is_in_latest_exam=True,
                )
                self._session.merge(purged)

    def keep_after_delete(self) -> None:
        self.ask_anew()
        self._keep_results(still_hold=False)
        self._forget(self._images())

    def _keep_results(self, still_hold: bool) -> None:
        self._session.add_all(
            PastResult(
                **self._owner,
                kind=result.kind,
                sop_uid=result.sop_uid,
                peer=delivery.peer,
                content_key=self._keyed(result.content_digest),
                still_holds=still_hold and result.is_current and delivery.state == "delivered",
            )
            for result in self._study.results
            for delivery in result.deliveries
            if delivery.possible_copies
        )

    def _forget(self, images: list[PurgedImage]) -> None:
        for image in images:
            self._session.delete(image)
        self._session.flush()

    def _is_a_repeat(self) -> bool:
        """Every view that counts is as it was before the purge, and none that counted then has been rejected since."""
        is_rejected_since = any(image.rejection and self._is_unchanged(image) for image in self._study.views)
        return not is_rejected_since and all(map(self._is_unchanged, counted_images(self._study)))

    def _is_unchanged(self, image: Image) -> bool:
        purged = self._session.get(PurgedImage, self._key_of(image))
        if not purged or not purged.is_in_latest_exam:
            return False
        same_details = purged.details_key in (None, self._keyed(image.details_digest))
        return same_details and (purged.pixel_digest in (None, image.pixel_digest) or image.state == "held")

    def _key_of(self, image: Image) -> str:
        return self._keyed(image.sop_uid, image.header_digest)

    def _images(self) -> list[PurgedImage]:
        return [each for each in self._of_the_study(PurgedImage) if self._is_own(each)]

    def _of_the_study(self, table: type[R]) -> Sequence[R]:
        if self._study.is_trial:
            return []
        return self._session.scalars(select(table).filter_by(study_key=self._owner["study_key"])).all()

    def _is_own(self, row: Remembered) -> bool:
        issuers = {row.issuer_key, self._owner["issuer_key"]} - {None}
        return row.patient_key in (None, self._owner["patient_key"]) and len(issuers) < 2
