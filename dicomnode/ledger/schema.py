"""The ledger's tables. Times are seconds since the epoch. A change here needs a migration.

Only `transitions` sets the state of a study, image, result or delivery.
"""

import time
from typing import Any, Literal

from sqlalchemy import JSON, Dialect, ForeignKey, Index, String, TypeDecorator, true
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from dicomnode.findings import OperatingPoint, operating_point
from dicomnode.kinds import ImageKind, ImageState, Kind

VERSION = "3"

StudyState = Literal["open", "closing", "closed"]
ResultState = Literal["pending", "written", "failed", "superseded"]
DeliveryState = Literal["waiting", "committing", "delivered", "undeliverable", "cancelled", "withheld"]
OWED: tuple[DeliveryState, ...] = ("waiting", "committing")
UNSENT: tuple[DeliveryState, ...] = (*OWED, "undeliverable")
PEER_GONE = "the peer is no longer configured to receive"  # the error of a delivery that goes out if it returns
Judgement = Literal["true", "false", "unsure", "missed"]
ExamOrigin = Literal["routine", "pull", "upload"]
Role = Literal["admin", "reader"]


class _PointAsText(TypeDecorator[OperatingPoint]):
    impl, cache_ok = String, True

    def process_bind_param(self, value: OperatingPoint | None, dialect: Dialect) -> str:
        return str(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> OperatingPoint:
        return operating_point(value)


class Table(DeclarativeBase):
    type_annotation_map = {Literal: String, list[str]: JSON, list[int]: JSON}  # noqa: RUF012


class Numbered(Table):
    """Numbers are never reused, so a job that ends after its row was deleted cannot land on another."""

    __abstract__ = True
    __table_args__: Any = {"sqlite_autoincrement": True}  # noqa: RUF012

    id: Mapped[int] = mapped_column(primary_key=True)


class Study(Numbered):
    """One patient's part of a study. Trials are kept apart, so that nothing about them is ever sent."""

    __tablename__ = "studies"

    study_uid: Mapped[str] = mapped_column(index=True)
    is_trial: Mapped[bool]
    is_background: Mapped[bool]
    sender: Mapped[str]  # who sent its first object
    patient_id: Mapped[str] = mapped_column(String(collation="NOCASE"), index=True)
    issuer: Mapped[str]  # of the patient ID
    patient_name: Mapped[str]
    accession: Mapped[str] = mapped_column(String(collation="NOCASE"), index=True)
    study_date: Mapped[str] = mapped_column(index=True)
    operating_point: Mapped[OperatingPoint] = mapped_column(_PointAsText)
    state: Mapped[StudyState]
    opened_at: Mapped[float] = mapped_column(default=time.time, index=True)
    waiting_since: Mapped[float] = mapped_column(default=time.time)  # when it last ceased to be closed
    last_image_at: Mapped[float] = mapped_column(default=time.time)
    views_of_others: Mapped[int] = mapped_column(default=0)  # these two are counted when it closes
    views_purged: Mapped[int] = mapped_column(default=0)

    senders: Mapped[list["Sender"]] = relationship(order_by="Sender.id", cascade="all, delete-orphan")
    images: Mapped[list["Image"]] = relationship(
        order_by="Image.id", cascade="all, delete-orphan", back_populates="study"
    )
    results: Mapped[list["Result"]] = relationship(
        order_by="Result.id", cascade="all, delete-orphan", back_populates="study"
    )
    name_words: Mapped[list["NameWord"]] = relationship(cascade="all, delete-orphan")
    exam_record: Mapped["ExamRecord | None"] = relationship(back_populates="study")

    @property
    def views(self) -> list["Image"]:
        return [each for each in self.images if each.is_view and each.state != "replaced" and not each.is_in_doubt]

    @property
    def current_results(self) -> list["Result"]:
        return [result for result in self.results if result.is_current]

    @property
    def is_built(self) -> bool:
        """No more results are on their way."""
        return self.state == "closed" and all(result.state != "pending" for result in self.results)


class NameWord(Table):
    """For the search."""

    __tablename__ = "name_words"

    word: Mapped[str] = mapped_column(primary_key=True)
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True, index=True)


class Sender(Numbered):
    """A peer that sent views of a study. Where its results go follows from the config of the moment."""

    __tablename__ = "senders"

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id", ondelete="CASCADE"), index=True)
    title: Mapped[str]
    was_pulled: Mapped[bool]
    is_waiting: Mapped[bool] = mapped_column(index=True)  # for its results to be routed
    is_served: Mapped[bool] = mapped_column(index=True)  # when they last were, it was owed something


class Image(Numbered):
    """Any object received. Only mammograms that can be analysed have a file."""

    __tablename__ = "images"

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id", ondelete="CASCADE"), index=True)
    sop_uid: Mapped[str] = mapped_column(index=True)
    is_view: Mapped[bool]
    laterality: Mapped[str]
    view: Mapped[str]
    kind: Mapped[ImageKind]
    exposures: Mapped[list[str]]
    header_digest: Mapped[str]
    details_digest: Mapped[str | None]
    pixel_digest: Mapped[str | None]
    is_in_doubt: Mapped[bool]  # only its pixels can tell whether it is a repeat or a correction
    file: Mapped[str | None]
    state: Mapped[ImageState] = mapped_column(index=True)
    reason: Mapped[str | None]
    rejection: Mapped[str | None]
    attempts: Mapped[int] = mapped_column(default=0)
    queued_at: Mapped[float] = mapped_column(default=time.time)
    header: Mapped[bytes]

    study: Mapped[Study] = relationship(back_populates="images")
    outcomes: Mapped[list["StoredOutcome"]] = relationship(order_by="StoredOutcome.id", cascade="all, delete-orphan")


class StoredOutcome(Numbered):
    """Appended, never changed. An analysis's latest outcome counts."""

    __tablename__ = "outcomes"

    image_id: Mapped[int] = mapped_column(ForeignKey("images.id", ondelete="CASCADE"), index=True)
    analysis: Mapped[str]
    at: Mapped[float] = mapped_column(default=time.time)
    data: Mapped[str]  # an Outcome, as JSON


class Result(Numbered):
    """Has its UID before it is built, so that a crash never gives a second one."""

    __tablename__ = "results"

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id", ondelete="CASCADE"), index=True)
    kind: Mapped[Kind] = mapped_column(String)
    part: Mapped[int]  # of a presentation state
    image_ids: Mapped[list[int]]
    content_digest: Mapped[str | None]  # without one, it is superseded when its study next closes
    sop_uid: Mapped[str]
    predecessors: Mapped[list[str]]
    file: Mapped[str]
    seal: Mapped[str | None]  # of the file as it was written
    state: Mapped[ResultState] = mapped_column(index=True)
    attempts: Mapped[int] = mapped_column(default=0)
    queued_at: Mapped[float] = mapped_column(default=time.time)

    study: Mapped[Study] = relationship(back_populates="results")
    deliveries: Mapped[list["Delivery"]] = relationship(cascade="all, delete-orphan", back_populates="result")

    @property
    def is_current(self) -> bool:
        return self.state != "superseded"

    @property
    def holders(self) -> set[str]:
        """The peers that it may have reached."""
        return {delivery.peer for delivery in self.deliveries if delivery.possible_copies}


class Delivery(Numbered):
    __tablename__ = "deliveries"

    result_id: Mapped[int] = mapped_column(ForeignKey("results.id", ondelete="CASCADE"), index=True)
    peer: Mapped[str]
    state: Mapped[DeliveryState]
    created_at: Mapped[float] = mapped_column(default=time.time)
    due_at: Mapped[float] = mapped_column(default=0.0)  # on the monotonic clock, so each start sets it anew
    attempts: Mapped[int] = mapped_column(default=0)
    possible_copies: Mapped[int]  # one more before each try, and one fewer when the peer says no
    refused_since: Mapped[float | None]
    error: Mapped[str | None]
    ended_at: Mapped[float | None]
    transaction_uid: Mapped[str | None]  # of the storage commitment request

    result: Mapped[Result] = relationship(back_populates="deliveries")

    @property
    def is_owed(self) -> bool:
        return self.state in OWED


class Event(Numbered):
    """The audit trail, and each study's timeline. It outlives the study, so it holds no patient details."""

    __tablename__ = "events"

    at: Mapped[float] = mapped_column(default=time.time, index=True)
    study_id: Mapped[int | None] = mapped_column(index=True)
    study_uid: Mapped[str | None]
    actor: Mapped[str]
    action: Mapped[str]
    detail: Mapped[str]


class Alert(Numbered):
    __tablename__ = "alerts"

    study_id: Mapped[int | None]
    text: Mapped[str] = mapped_column(index=True)


class Remembered(Table):
    """What outlives a study names it and its patient by keyed digests alone. Null stands for unknown."""

    __abstract__ = True

    study_key: Mapped[str | None] = mapped_column(index=True)
    patient_key: Mapped[str | None]
    issuer_key: Mapped[str | None]


class PurgedImage(Remembered):
    __tablename__ = "purged_images"

    key: Mapped[str] = mapped_column(primary_key=True)  # of its UID and header
    uid_key: Mapped[str | None]
    details_key: Mapped[str | None]
    is_in_latest_exam: Mapped[bool]
    pixel_digest: Mapped[str | None]


class PastResult(Remembered, Numbered):
    """A result of a purged or deleted study that may have reached a peer."""

    __tablename__ = "past_results"

    kind: Mapped[Kind] = mapped_column(String)
    sop_uid: Mapped[str]
    peer: Mapped[str]
    content_key: Mapped[str | None]
    still_holds: Mapped[bool]  # it was delivered and current, so the peer needs no other for the same images


class RejectedImage(Table):
    """Kept apart from the studies, since a rejection note may come before its images, or long after."""

    __tablename__ = "rejected_images"

    key: Mapped[str] = mapped_column(primary_key=True)
    reason: Mapped[str]


class ExamRecord(Numbered):
    """An exam as a row of `results.exam_table`. It outlives the study, so it names no patient."""

    __tablename__ = "exam_records"

    study_id: Mapped[int | None] = mapped_column(ForeignKey("studies.id", ondelete="SET NULL"), index=True)
    study_uid: Mapped[str] = mapped_column(index=True)
    accession_key: Mapped[str | None] = mapped_column(index=True)
    patient_key: Mapped[str] = mapped_column(index=True)
    origin: Mapped[ExamOrigin]
    received_at: Mapped[float] = mapped_column(index=True)
    day: Mapped[str]  # of the exam, as YYYYMMDD; where that is unknown or in the future, of its arrival
    study_date: Mapped[str]
    device: Mapped[str]
    exam_score: Mapped[float | None]
    left_score: Mapped[float | None]
    right_score: Mapped[float | None]
    score_is_partial: Mapped[bool]
    density: Mapped[str | None]
    marks: Mapped[int | None]
    mass_marks: Mapped[int | None]
    calcification_marks: Mapped[int | None]
    highest_certainty: Mapped[float]
    views: Mapped[int]
    views_analysed: Mapped[int]
    missing_views: Mapped[str]
    views_not_analysed: Mapped[str]
    views_with_positioning_faults: Mapped[int]
    positioning_faults: Mapped[str]
    operating_point: Mapped[str]
    model_version: Mapped[str]
    reviewed: Mapped[bool] = mapped_column(default=False)  # every analysed image is
    split: Mapped[str | None]  # for training: set at the first review, and the same for all of a patient's exams
    findings: Mapped[list[Any]] = mapped_column(JSON, deferred=True)  # the images of findings.json, less their anatomy

    study: Mapped[Study | None] = relationship(back_populates="exam_record")
    verdicts: Mapped[list["Verdict"]] = relationship(order_by="Verdict.id", cascade="all, delete-orphan")
    reviews: Mapped[list["ImageReview"]] = relationship(order_by="ImageReview.id", cascade="all, delete-orphan")


class Feedback(Numbered):
    """What a reader said of one image. It holds for as long as that image has the same pixels and geometry."""

    __abstract__ = True

    record_id: Mapped[int] = mapped_column(ForeignKey("exam_records.id", ondelete="CASCADE"), index=True)
    uid_key: Mapped[str]  # of its SOP Instance UID
    image_key: Mapped[str]
    reader: Mapped[str]
    at: Mapped[float] = mapped_column(default=time.time)


class Verdict(Feedback):
    """Of a place and not of a mark, so that it outlasts a new analysis. Points are in mm on the upright image."""

    __tablename__ = "verdicts"

    judgement: Mapped[Judgement]
    analysis: Mapped[str]
    centre: Mapped[list[float]] = mapped_column(JSON)
    outline: Mapped[list[Any]] = mapped_column(JSON)


class ImageReview(Feedback):
    """The reader has seen the whole image, and it holds no lesion but those of the verdicts."""

    __tablename__ = "image_reviews"

    laterality: Mapped[str]
    view: Mapped[str]
    kept_file: Mapped[str | None]  # a picture with no patient details, which outlives the purge
    kept_spacing: Mapped[list[float] | None] = mapped_column(JSON)


class WeeklySum(Table):
    """Of one measure over a device's routine exams. It is kept up as records change, so that no page reads them all."""

    __tablename__ = "weekly_sums"
    __table_args__ = {"sqlite_with_rowid": False}  # noqa: RUF012

    device: Mapped[str] = mapped_column(primary_key=True)
    week: Mapped[str] = mapped_column(primary_key=True)  # its Monday
    measure: Mapped[str] = mapped_column(primary_key=True)
    basis: Mapped[str] = mapped_column(primary_key=True)  # the models and settings that the measure depends on
    count: Mapped[int]
    total: Mapped[float]
    squares: Mapped[float]
    has_alerted: Mapped[bool] = mapped_column(default=False)


class PeerStatus(Table):
    __tablename__ = "peers"

    ae_title: Mapped[str] = mapped_column(primary_key=True)
    received_at: Mapped[float | None]
    delivered_at: Mapped[float | None]
    error_at: Mapped[float | None]
    error: Mapped[str | None]
    outage: Mapped[str | None]  # why nothing could be sent at the last try
    next_try_at: Mapped[float | None]  # during an outage


class Pull(Numbered):
    __tablename__ = "pulls"

    peer: Mapped[str]
    study_uid: Mapped[str] = mapped_column(index=True)
    method: Mapped[Literal["move", "get"]]
    send_results: Mapped[bool]
    is_scheduled: Mapped[bool] = mapped_column(default=False)  # of a missed study, which then counts as a live one
    state: Mapped[Literal["waiting", "fetching", "fetched", "failed"]] = mapped_column(default="waiting", index=True)
    error: Mapped[str | None]
    changed_at: Mapped[float] = mapped_column(default=time.time, onupdate=time.time)


class Credential(Table):
    __tablename__ = "credentials"

    kind: Mapped[Literal["password", "token"]] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    salt: Mapped[bytes]
    digest: Mapped[bytes]
    role: Mapped[Role] = mapped_column(default="admin")


class Fact(Table):
    __tablename__ = "facts"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]


Index("ix_studies_state_age", Study.state, Study.last_image_at)
# Of the trials alone: SQLite would take an index of that flag to look up any study by its UID.
Index("ix_studies_trials", Study.study_uid, sqlite_where=Study.is_trial == true())
Index("ix_deliveries_due", Delivery.state, Delivery.peer, Delivery.due_at)
Index("ix_exam_records_day", ExamRecord.day)
Index("ix_exam_records_device_day", ExamRecord.device, ExamRecord.day)
Index(
    "ix_exam_records_listed", ExamRecord.exam_score, ExamRecord.study_id, sqlite_where=ExamRecord.study_id.is_not(None)
)
Index("ix_exam_records_split", ExamRecord.split, sqlite_where=ExamRecord.split.is_not(None))


IS_UNROUTABLE = Sender.is_waiting & (Study.state == "closed")  # of a sender, joined with its study
