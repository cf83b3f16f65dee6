"""Which of a study's views count. Retakes all do, since a large breast may need two images for one view."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic

from dicomnode.exam.views import STANDARD_VIEWS, V, View
from dicomnode.kinds import ImageKind

_UNUSABLE = ("failed", "refused")
# Images of one position show the same tissue, so one gives way to a usable one of a lower rank. The networks were
# trained on conventional images, and a capture beside another image is most likely a picture of it.
_RANKS: dict[ImageKind, int] = {"presentation": 0, "processing": 0, "synthetic": 1, "capture": 2, "tomosynthesis": 3}
_RANK_NAMES = ("conventional image", "synthetic 2D image", "Secondary Capture")


@dataclass(frozen=True)
class Choice(Generic[V]):
    counted: list[V]  # any that is still `held` must now be analysed
    rejected: list[V]
    stood_in_for: dict[V, str]  # with the reason


def choose(views: Iterable[V]) -> Choice[V]:
    ordered = sorted(views, key=_place_in_exam)
    whole_images = [view for view in ordered if view.kind != "tomosynthesis"]
    stood_in_for = {
        view: f"its For {twin.kind.title()} twin stands in for it"
        for view in whole_images
        for twin in whole_images
        if _speaks_for_twin(twin, view)
    }
    stood_in_for |= dict.fromkeys(_further_slices(ordered), "it is named once with the rest of its tomosynthesis")
    kept = [view for view in ordered if view not in stood_in_for and not view.rejection]
    rejected = [view for view in ordered if view not in stood_in_for and view.rejection]
    for view in kept:
        if ranks := [_RANKS[other.kind] for other in kept if _outranks(other, view)]:
            stood_in_for[view] = f"the {_RANK_NAMES[min(ranks)]} stands in for it"
    return Choice([view for view in kept if view not in stood_in_for], rejected, stood_in_for)


def _place_in_exam(view: View) -> tuple[int, str, str]:
    is_standard = view.position in STANDARD_VIEWS
    return STANDARD_VIEWS.index(view.position) if is_standard else len(STANDARD_VIEWS), view.name, view.uid


def _speaks_for_twin(twin: View, view: View) -> bool:
    """One exposure may arrive For Presentation and For Processing. Rejecting the first rejects the exposure."""
    if {twin.kind, view.kind} != {"presentation", "processing"} or set(twin.exposures).isdisjoint(view.exposures):
        return False
    presentation, processing = (view, twin) if twin.kind == "processing" else (twin, view)
    can_step_in = processing.state != "skipped" and not processing.rejection and not presentation.rejection
    return twin is (processing if presentation.state in _UNUSABLE and can_step_in else presentation)


def _further_slices(ordered: list[V]) -> list[V]:
    """One view's tomosynthesis may come as a volume, projections and a hundred slices. The first speaks for all."""
    first: dict[tuple[tuple[str, str], bool], V] = {}
    slices = (view for view in ordered if view.kind == "tomosynthesis")
    return [view for view in slices if first.setdefault((view.position, bool(view.rejection)), view) is not view]


def _outranks(other: View, view: View) -> bool:
    if view.kind == "tomosynthesis":  # it is never searched, so it need not say exactly which view it belongs to
        is_alike = all(own in ("", theirs) for own, theirs in zip(view.position, other.position, strict=True))
    else:
        is_alike = all(view.position) and other.position == view.position
    return is_alike and _RANKS[other.kind] < _RANKS[view.kind] and other.state not in (*_UNUSABLE, "skipped")
