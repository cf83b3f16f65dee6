"""Status, the audit trail, health and metrics."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, ProcessCollector, generate_latest

from dicomnode.ledger import alerts, queries
from dicomnode.ledger.status import status_of
from dicomnode.web.login import User
from dicomnode.web.rendering import TheNode, page, redirect

router = APIRouter()
Before = Annotated[int | None, Query(ge=0, lt=2**63)]


@router.get("/")
def status_page(request: Request, node: TheNode, _: User) -> Response:
    return page(request, "status", status=status_of(node.ledger, node.config), config=node.config)


@router.post("/alerts/dismiss")
def dismiss(request: Request, node: TheNode, user: User, through: Before = None) -> Response:
    with node.ledger.write() as session:
        count = len(alerts.dismiss(session, user, through))
    return redirect(request, "/", f"Alerts dismissed: {count}.")


@router.get("/audit")
def audit_page(request: Request, node: TheNode, _: User, before: Before = None) -> Response:
    with node.ledger.read() as session:
        return page(request, "audit", events=queries.audit_trail(session, before), page_size=queries.PAGE_SIZE)


@router.get("/healthz")
def health() -> Response:
    return PlainTextResponse("ok\n")


@router.get("/readyz")
def readiness(node: TheNode) -> Response:
    return PlainTextResponse("not ready\n", 503) if node.why_not_ready() else PlainTextResponse("ready\n")


@router.get("/metrics")
def metrics(node: TheNode) -> Response:
    status, registry = status_of(node.ledger, node.config), CollectorRegistry()
    ProcessCollector(registry=registry)
    for name, meaning, value in (
        ("ready", "1 when images can be received and analysed", not node.why_not_ready()),
        ("workers", "Workers with warm models", len(node.dispatcher.ready)),
        ("open_studies", "Studies not yet reported", status.open_studies),
        ("queued_images", "Images waiting for analysis", status.queued_images),
        ("failed_images", "Images whose analysis failed, until they are purged", status.failed_images),
        ("oldest_work_seconds", "Age of the oldest waiting work of any kind", status.oldest_work_seconds),
        ("alerts", "Alerts that `dicomnode status` shows", len(status.alerts)),
        ("disk_free_bytes", "Free space in the data folder", status.free_mb << 20),
        ("turnaround_seconds", "Median time from last image to report", status.turnaround_seconds or float("nan")),
    ):
        Gauge(f"dicomnode_{name}", meaning, registry=registry).set(value)
    for name, meaning, attribute in (
        ("waiting_objects", "Results owed to a peer", "waiting"),
        ("undeliverable_objects", "Results that a peer refused for good", "undeliverable"),
        ("oldest_waiting_seconds", "Age of the oldest result owed to a peer", "oldest_waiting_seconds"),
        ("last_received_timestamp_seconds", "When a peer last sent an object", "received_at"),
        ("last_delivered_timestamp_seconds", "When a peer last took a result", "delivered_at"),
    ):
        gauge = Gauge(f"dicomnode_{name}", meaning, ["peer"], registry=registry)
        for peer in status.peers:
            gauge.labels(peer.ae_title).set(getattr(peer, attribute) or 0)
    rejected = Counter("dicomnode_rejected_associations", "Since the node started", registry=registry)
    rejected.inc(node.listener.rejections.count)
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
