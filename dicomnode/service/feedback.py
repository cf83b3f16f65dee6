"""What readers say of an exam: verdicts on its marks, lesions that it missed, and that they have seen all of it."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from dicomnode.errors import UserError
from dicomnode.findings import Point, Spacing
from dicomnode.imaging import outlines
from dicomnode.ledger.database import Ledger, discard, record
from dicomnode.ledger.schema import ExamRecord, ImageReview, Judgement, Study, Verdict
from dicomnode.reading.dicom_view import DicomExam, DicomMark, DicomView
from dicomnode.service.exams import exam_of
from dicomnode.service.records import image_keys

_SAME_PLACE_MM = 5.0  # or half the mark's length, if that is more
_MOST_ADDED_LESIONS = 10  # in one image
_SPLITS_IN_TURN = ("train", "val", "train", "test", "train")


@dataclass(frozen=True)
class Reading:
    """A study's exam beside its verdicts, within one transaction."""

    session: Session
    ledger: Ledger
    study: Study
    exam: DicomExam
    keys: dict[DicomView, str]

    @classmethod
    def of(cls, session: Session, ledger: Ledger, study: Study) -> "Reading":
        exam = exam_of(study, ledger.files)
        return cls(session, ledger, study, exam, image_keys(study, exam))

    @property
    def is_settled(self) -> bool:
        return self.study.state == "closed" and bool(self.study.exam_record)

    def verdicts(self, view: DicomView) -> list[Verdict]:
        every = self.study.exam_record.verdicts if self.study.exam_record else []
        return [verdict for verdict in every if verdict.image_key == self.keys[view]]

    def judged_marks(self) -> dict[DicomMark, Verdict]:
        """Other models move a mark a little, so each verdict goes to the nearest mark at its place."""
        near = [
            (distance, mark, verdict)
            for mark in self.exam.candidates
            for verdict in self.verdicts(mark.view)
            if verdict.analysis == mark.analysis.name and verdict.judgement != "missed"
            if (distance := math.dist(verdict.centre, mark.finding.centre))
            <= max(_SAME_PLACE_MM, mark.finding.long_axis_mm / 2)
        ]
        judged: dict[DicomMark, Verdict] = {}
        for _, mark, verdict in sorted(near, key=lambda each: each[0]):
            if mark not in judged and verdict not in judged.values():
                judged[mark] = verdict
        return judged

    def judge(self, reader: str, identity: str, judgement: Judgement) -> None:
        exam_record = self._exam_record()
        if not (mark := next((each for each in self.exam.candidates if each.identity == identity), None)):
            raise UserError("The exam has changed, and that mark is gone. Reload the page.")
        if earlier := self.judged_marks().get(mark):
            exam_record.verdicts.remove(earlier)
        place = {"centre": mark.finding.centre, "outline": mark.finding.outline}
        self._add(reader, mark.view, Verdict(judgement=judgement, analysis=mark.analysis.name, **place))
        record(self.session, self.study, reader, "judged", f"{mark.label} in {mark.view.name}: {judgement}")

    def add_lesion(self, reader: str, image_key: str, analysis: str, centre: Point, diameter_mm: float) -> None:
        if not (view := next((view for view, key in self.keys.items() if key == image_key), None)):
            raise UserError("The exam has changed, and that image is gone. Reload the page.")
        if not all(0 <= mm < size for mm, size in zip(centre, view.geometry.upright_size_mm(), strict=True)):
            raise UserError("A lesion's centre must lie in the image.")
        if sum(verdict.judgement == "missed" for verdict in self.verdicts(view)) >= _MOST_ADDED_LESIONS:
            raise UserError(f"An image takes {_MOST_ADDED_LESIONS} added lesions at most.")
        outline = (outlines.circle(diameter_mm / 2, 24) + centre).round(2).tolist()
        self._add(reader, view, Verdict(judgement="missed", analysis=analysis, centre=centre, outline=outline))
        record(self.session, self.study, reader, "added", f"a missed lesion in {view.name}")

    def withdraw(self, reader: str, verdict_id: int) -> None:
        exam_record = self._exam_record()
        exam_record.verdicts = [verdict for verdict in exam_record.verdicts if verdict.id != verdict_id]
        record(self.session, self.study, reader, "withdrew", "a verdict")

    def check_review(self, seen: Collection[str]) -> None:
        self._exam_record()
        if set(seen) != set(self.keys.values()):
            raise UserError("The exam's images have changed. Reload the page.")
        if not self.keys:
            raise UserError("This exam has no analysed image to review.")
        judged = self.judged_marks()
        if waiting := [f"{mark.label} in {mark.view.name}" for mark in self.exam.marks() if mark not in judged]:
            raise UserError(f"These marks need a verdict first: {', '.join(waiting)}.")

    def finish_review(self, reader: str, kept: Mapping[str, tuple[str, Spacing]]) -> None:
        """`kept` holds, by image key, the file and spacing of each picture that is to outlive the purge."""
        exam_record = self._without_reviews()
        for view, key in self.keys.items():
            review = ImageReview(uid_key=self.ledger.keyed_digest(view.uid), image_key=key, reader=reader)
            review.laterality, review.view = view.position
            if key in kept:
                review.kept_file, review.kept_spacing = kept[key][0], list(kept[key][1])
            exam_record.reviews.append(review)
        exam_record.reviewed, exam_record.split = True, self._split(exam_record)
        record(self.session, self.study, reader, "reviewed", "the exam, and kept its images" if kept else "the exam")

    def reopen_review(self, reader: str) -> None:
        self._without_reviews()
        record(self.session, self.study, reader, "reopened", "the review")

    def _exam_record(self) -> ExamRecord:
        if not self.is_settled:
            raise UserError("This exam is still being received or analysed. Reload the page in a moment.")
        assert self.study.exam_record
        return self.study.exam_record

    def _without_reviews(self) -> ExamRecord:
        exam_record = self._exam_record()
        discard(self.session, *(review.kept_file for review in exam_record.reviews))
        exam_record.reviews, exam_record.reviewed = [], False
        return exam_record

    def _add(self, reader: str, view: DicomView, verdict: Verdict) -> None:
        verdict.uid_key, verdict.image_key, verdict.reader = self.ledger.keyed_digest(view.uid), self.keys[view], reader
        self._exam_record().verdicts.append(verdict)

    def _split(self, exam_record: ExamRecord) -> str:
        """A patient never moves, so no later model is measured on what an earlier one learnt from.

        Exams with a lesion and those without take their turns apart, so that even a few fill train and val with both.
        """
        is_split = ExamRecord.split.is_not(None)
        of_the_patient = select(func.max(ExamRecord.split)).filter_by(patient_key=exam_record.patient_key)
        if earlier := self.session.scalar(of_the_patient):
            return earlier
        is_lesion = ("true", "missed")
        has_mass = ExamRecord.verdicts.any(Verdict.judgement.in_(is_lesion) & (Verdict.analysis == "masses"))
        is_like_this = any(each.judgement in is_lesion and each.analysis == "masses" for each in exam_record.verdicts)
        count = self.session.scalar(select(func.count()).where(is_split, has_mass if is_like_this else ~has_mass))
        return _SPLITS_IN_TURN[(count or 0) % len(_SPLITS_IN_TURN)]
