"""Deciding which results a study is owed, and to whom they go."""

from collections.abc import Sequence
from pathlib import Path

from pydicom import uid

from dicomnode.findings import Findings
from dicomnode.kinds import DEFAULT_OUTPUTS, Kind
from dicomnode.ledger.database import new_file_name
from dicomnode.ledger.schema import Delivery, Image, Result, Study
from dicomnode.results.exam import Exam, View
from dicomnode.service.settling import settle
from dicomnode.twins import views_to_report


def exam_of(study: Study, images: Sequence[Image], files: Path, model_version: str = "none") -> Exam:
    views = [
        View(
            image.header,
            files / image.file if image.file else None,
            Findings.model_validate_json(image.findings) if image.findings else None,
            image.reason or "it is still waiting",
        )
        for image in images
    ]
    versions = [view.findings.model_version for view in views if view.findings]
    return Exam(views, study.operating_point, versions[-1] if versions else model_version)


def plan(study: Study) -> None:
    """Add what is missing. Segmentations need only their breast's views; the rest waits until the study closes."""
    views = views_to_report(study.views)
    settled = [image for image in views if settle(study, image, views)]
    # With nobody to send to, the default objects are still built, for the console to offer.
    wanted: list[Kind] = [kind for kinds in study.routes.values() for kind in kinds] or list(DEFAULT_OUTPUTS)
    for kind in dict.fromkeys(wanted):
        if kind == "seg":
            for image in settled:
                _ensure(study, kind, 0, [image.id])
        elif study.state == "closed" and views:
            image_ids = [image.id for image in views]
            for earlier in study.results:
                if earlier.kind == kind and earlier.image_ids != image_ids:
                    earlier.is_current = False
            for part in range(exam_of(study, views, Path()).parts(kind) if kind == "gsps" else 1):
                _ensure(study, kind, part, image_ids)


def _ensure(study: Study, kind: Kind, part: int, image_ids: list[int]) -> None:
    alike = [result for result in study.results if (result.kind, result.part) == (kind, part)]
    result = next((each for each in alike if each.is_current and each.image_ids == image_ids), None)
    if not result:
        predecessors = [each.sop_uid for each in alike if kind != "seg" and _may_have_been_seen(each)]
        result = Result(
            kind=kind,
            part=part,
            image_ids=image_ids,
            sop_uid=str(uid.generate_uid(None)),
            predecessor_uid=predecessors[-1] if predecessors else None,
            file=new_file_name(),
            state="pending",
            is_current=True,
        )
        study.results.append(result)
    for peer, kinds in study.routes.items():
        if kind in kinds and all(delivery.peer != peer for delivery in result.deliveries):
            result.deliveries.append(Delivery(peer=peer))


def _may_have_been_seen(result: Result) -> bool:
    return result.state in ("pending", "written") or any(each.state == "delivered" for each in result.deliveries)
