"""When an image's marks are final: they wait for the other view of the breast, which has a say in them."""

from collections.abc import Sequence

from sqlalchemy.orm import object_session

from dicomnode.analyses.masses.scoring import with_other_view
from dicomnode.exam.pairing import can_be_paired, other_view
from dicomnode.findings import Findings
from dicomnode.ledger.actions import withdraw
from dicomnode.ledger.schema import Image, Study


def settle(study: Study, image: Image, views: Sequence[Image]) -> bool:
    """Marks that have been reported stay when the other view comes late, but not when it proves to have been wrong."""
    if image.state != "analysed" or not image.findings:
        return False
    is_reported = any(result.is_current and image.id in result.image_ids for result in study.results)
    if is_reported and not other_view(image, (each for each in study.images if each.state == "replaced")):
        return True
    other = other_view(image, (each for each in views if each.state not in ("failed", "skipped")))
    if not (other.findings if other else study.state == "closed" or not can_be_paired(image)):
        return is_reported
    before = Findings.model_validate_json(image.findings)
    others = Findings.model_validate_json(other.findings) if other and other.findings else None
    after = with_other_view(before, others, image.view == "MLO")
    if is_reported:
        old, new = ({mark.centre for mark in each.marks(study.operating_point)} for each in (before, after))
        if old == new:
            return True
        session = object_session(study)
        assert session
        withdraw(session, study, {image.id})
    image.findings = after.model_dump_json()
    return True
