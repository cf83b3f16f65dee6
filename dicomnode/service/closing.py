"""When a study has all the images that it is going to get."""

from collections.abc import Iterable

from dicomnode.exam.views import STANDARD_VIEWS
from dicomnode.ledger.schema import Image, Study

_IDLE_TRANSFER_SECONDS = 10  # a router may hold its association open all day
_SECONDS_FOR_TWINS = 30


def why_complete(study: Study, idle_seconds: float, is_carried: bool, quiet_seconds: float) -> str | None:
    """It has been idle since its last object of any kind, and is carried while a transfer that brought one is open."""
    if idle_seconds >= quiet_seconds:
        return f"no image for {quiet_seconds:g} s"
    if is_carried and idle_seconds < _IDLE_TRANSFER_SECONDS:
        return None
    if study.is_trial and not study.is_background:
        return "the upload has ended"
    usable = [image for image in study.views if image.file and not image.rejection]
    if idle_seconds < _SECONDS_FOR_TWINS:
        usable = [image for image in usable if image.kind != "processing"]
    # Once a whole exam has been reported, late images gather, so that they give one more report and not one each.
    reported = {image_id for result in study.results if result.holders for image_id in result.image_ids}
    if _has_standard_views(image for image in study.images if image.id in reported and image.pixel_digest):
        usable = [image for image in usable if image.id not in reported]
    return "the four standard views are in" if _has_standard_views(usable) else None


def _has_standard_views(images: Iterable[Image]) -> bool:
    return {(image.laterality, image.view) for image in images}.issuperset(STANDARD_VIEWS)
