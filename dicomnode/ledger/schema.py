"""The ledger's tables. Times are seconds since the epoch. A change here needs a migration."""

import time
from typing import Any, Literal

from sqlalchemy import JSON, ForeignKey, Index, String
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from dicomnode.findings import OperatingPoint
from dicomnode.kinds import Kind
from dicomnode.twins import State as ImageState

VERSION = "1"

StudyState = Literal["open", "closing", "closed"]
ResultState = Literal["pending", "written", "failed", "cancelled"]
DeliveryState = Literal["waiting", "committing", "delivered", "undeliverable", "cancelled"]
OWED: tuple[DeliveryState, ...] = ("waiting", "committing")


class Table(DeclarativeBase):
    type_annotation_map = {Literal: String, list[str]: JSON, list[int]: JSON, dict[str, Any]: JSON}  # noqa: RUF012


class Numbered(Table):
    """Numbers are never reused, so a job that ends after its row was deleted cannot land on another."""

    __abstract__ = True
    __table_args__: Any = {"sqlite_autoincrement": True}  # noqa: RUF012

    id: Mapped[int] = mapped_column(primary_key=True)


class Study(Numbered):
    """One patient's part of a study. Trials are kept apart, so that nothing about them is ever sent."""

    __tablename__ = "studies"

    study_uid: Mapped[str] = mapped_column(index=True)
    patient_key: Mapped[str]
    is_trial: Mapped[bool]
    is_background: Mapped[bool]
    sender: Mapped[str]
    patient_id: Mapped[str] = mapped_column(String(collation="NOCASE"), index=True)
    patient_name: Mapped[str]
    search_name: Mapped[str] = mapped_column(index=True)
    accession: Mapped[str] = mapped_column(String(collation="NOCASE"), index=True)
    study_date: Mapped[str] = mapped_column(index=True)
    operating_point: Mapped[OperatingPoint]
    routes: Mapped[dict[str, Any]] = mapped_column(default=dict)  # the kinds that each peer gets
    state: Mapped[StudyState] = mapped_column(default="open")
    opened_at: Mapped[float] = mapped_column(default=time.time)
    last_image_at: Mapped[float] = mapped_column(default=time.time)
    reported_at: Mapped[float | None]

    images: Mapped[list["Image"]] = relationship(
        order_by="Image.id", cascade="all, delete-orphan", back_populates="study"
    )
    results: Mapped[list["Result"]] = relationship(
        order_by="Result.id", cascade="all, delete-orphan", back_populates="study"
    )

    @property
    def views(self) -> list["Image"]:
        return [image for image in self.images if image.is_view and image.state != "replaced"]


class Image(Numbered):
    """Any object received. Only mammograms that can be analysed have a file."""

    __tablename__ = "images"

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id", ondelete="CASCADE"), index=True)
    sop_uid: Mapped[str] = mapped_column(index=True)
    is_view: Mapped[bool]
    laterality: Mapped[str]
    view: Mapped[str]
    for_processing: Mapped[bool]
    exposures: Mapped[list[str]]
    header_digest: Mapped[str]
    encoded_digest: Mapped[str]
    pixel_digest: Mapped[str | None]
    earlier_pixel_digest: Mapped[str | None]  # set while it is unknown whether this is a repeat in another encoding
    file: Mapped[str | None]
    state: Mapped[ImageState] = mapped_column(index=True)
    reason: Mapped[str | None]
    attempts: Mapped[int] = mapped_column(default=0)
    header: Mapped[bytes]
    findings: Mapped[str | None]

    study: Mapped[Study] = relationship(back_populates="images")


class Result(Numbered):
    """Has its UID before it is built, so that a crash never gives a second one."""

    __tablename__ = "results"

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id", ondelete="CASCADE"), index=True)
    kind: Mapped[Kind] = mapped_column(String)
    part: Mapped[int]
    image_ids: Mapped[list[int]]
    sop_uid: Mapped[str]
    predecessor_uid: Mapped[str | None]
    file: Mapped[str]
    state: Mapped[ResultState] = mapped_column(default="pending", index=True)
    is_current: Mapped[bool] = mapped_column(default=True)
    attempts: Mapped[int] = mapped_column(default=0)

    study: Mapped[Study] = relationship(back_populates="results")
    deliveries: Mapped[list["Delivery"]] = relationship(cascade="all, delete-orphan", back_populates="result")


class Delivery(Numbered):
    __tablename__ = "deliveries"

    result_id: Mapped[int] = mapped_column(ForeignKey("results.id", ondelete="CASCADE"), index=True)
    peer: Mapped[str]
    state: Mapped[DeliveryState] = mapped_column(default="waiting")
    created_at: Mapped[float] = mapped_column(default=time.time)
    due_at: Mapped[float] = mapped_column(default=0.0)
    attempts: Mapped[int] = mapped_column(default=0)
    refused_since: Mapped[float | None]
    error: Mapped[str | None]
    ended_at: Mapped[float | None]
    transaction_uid: Mapped[str | None]  # of the storage commitment request

    result: Mapped[Result] = relationship(back_populates="deliveries")


class Event(Numbered):
    """The audit trail, and each study's timeline. It outlives the study, so it holds no patient details."""

    __tablename__ = "events"

    at: Mapped[float] = mapped_column(default=time.time, index=True)
    study_id: Mapped[int | None] = mapped_column(index=True)
    study_uid: Mapped[str | None]
    actor: Mapped[str]
    action: Mapped[str]
    detail: Mapped[str]


class PurgedImage(Table):
    """Keyed digests, by which a repeat is still known after its study has gone."""

    __tablename__ = "purged_images"

    key: Mapped[str] = mapped_column(primary_key=True)
    encoded_digest: Mapped[str]
    pixel_digest: Mapped[str | None]


class PeerStatus(Table):
    __tablename__ = "peers"

    ae_title: Mapped[str] = mapped_column(primary_key=True)
    received_at: Mapped[float | None]
    delivered_at: Mapped[float | None]
    error_at: Mapped[float | None]
    error: Mapped[str | None]


class Pull(Numbered):
    __tablename__ = "pulls"

    peer: Mapped[str]
    study_uid: Mapped[str] = mapped_column(index=True)
    method: Mapped[Literal["move", "get"]]
    send_results: Mapped[bool]
    state: Mapped[Literal["waiting", "fetching", "fetched", "failed"]] = mapped_column(default="waiting", index=True)
    error: Mapped[str | None]
    changed_at: Mapped[float] = mapped_column(default=time.time, onupdate=time.time)


class Credential(Table):
    __tablename__ = "credentials"

    kind: Mapped[Literal["password", "token"]] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    salt: Mapped[bytes]
    digest: Mapped[bytes]


class Fact(Table):
    __tablename__ = "facts"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]


Index("ix_studies_state_age", Study.state, Study.last_image_at)
Index("ix_deliveries_due", Delivery.state, Delivery.peer, Delivery.due_at)
