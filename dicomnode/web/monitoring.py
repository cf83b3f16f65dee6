"""Status, the audit trail, health and metrics."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, ProcessCollector, generate_latest

from dicomnode.ledger import alerts, drift, queries
from dicomnode.ledger.status import status_of
from dicomnode.service.node import Node
from dicomnode.web.login import Admin, User
from dicomnode.web.rendering import TheNode, page, redirect

router = APIRouter()
_WEEKS_SHOWN = 104


@router.get("/")
def status_page(request: Request, node: TheNode, _: User) -> Response:
    return page(request, "status", status=status_of(node.ledger, node.config), config=node.config)


@router.post("/alerts/dismiss")
def dismiss(request: Request, node: TheNode, user: Admin, through: queries.RowNumber | None = None) -> Response:
    with node.ledger.write() as session:
        count = len(alerts.dismiss(session, user, through))
    return redirect(request, "/", f"Alerts dismissed: {count}." if count else "The alerts had been dismissed already.")


@router.get("/drift")
def drift_page(request: Request, node: TheNode, _: User, device: str = "") -> Response:
    with node.ledger.read() as session:
        latest = drift.latest_weeks(session)
        device = device or (latest[0].device if latest else "")
        weeks = drift.weeks_of(session, device, _WEEKS_SHOWN)
    return page(request, "drift", latest=latest, device=device, weeks=weeks, measures=drift.MEASURES)


@router.get("/audit")
def audit_page(request: Request, node: TheNode, _: Admin, before: queries.RowNumber | None = None) -> Response:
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
    _add_device_weeks(node, registry)
    rejected = Counter("dicomnode_rejected_associations", "Since the node started", registry=registry)
    rejected.inc(node.listener.rejections.count)
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


def _add_device_weeks(node: Node, registry: CollectorRegistry) -> None:
    def gauge(name: str, meaning: str, *more_labels: str) -> Gauge:
        meaning = f"{meaning}, in a device's routine exams of this week or last"
        return Gauge(f"dicomnode_device_{name}", meaning, ["device", "week", *more_labels], registry=registry)

    exams, departs = gauge("exams", "Exams"), gauge("drift", "1 if a measure departs from the past", "measure")
    means = {name: gauge(name, measure.title) for name, measure in drift.MEASURES.items()}
    with node.ledger.read() as session:
        recent = drift.recent_weeks(session)
    for which, weeks in recent.items():
        for week in weeks:
            exams.labels(week.device, which).set(week.exams)
            for name, mean in week.means.items():
                means[name].labels(week.device, which).set(mean)
                departs.labels(week.device, which, name).set(name in week.departures)
