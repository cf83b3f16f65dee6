"""Which of a study's views count. Retakes all do, since a large breast may need two images for one view."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic

from dicomnode.exam.views import STANDARD_VIEWS, V, View

_UNUSABLE = ("failed", "refused")


@dataclass(frozen=True)
class Choice(Generic[V]):
    counted: list[V]  # any that is still `held` must now be analysed
    rejected: list[V]
    stood_in_for: dict[V, str]  # with the reason


def choose(views: Iterable[V]) -> Choice[V]:
    ordered = sorted(views, key=_place_in_exam)
    stood_in_for = {
        view: f"its For {twin.kind.title()} twin stands in for it"
        for view in ordered
        for twin in ordered
        if _speaks_for_twin(twin, view)
    }
    exposures = [view for view in ordered if view not in stood_in_for]
    kept = [view for view in exposures if not view.rejection]
    for view in kept:
        if any(_speaks_for_synthetic(conventional, view) for conventional in kept):
            stood_in_for[view] = "the conventional image stands in for it"
    counted = [view for view in kept if view not in stood_in_for]
    return Choice(counted, [view for view in exposures if view.rejection], stood_in_for)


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


def _speaks_for_synthetic(conventional: View, view: View) -> bool:
    """Both show the same tissue, and the networks were trained on conventional images."""
    return (
        view.kind == "synthetic"
        and conventional.kind != "synthetic"
        and all(view.position)
        and conventional.position == view.position
        and conventional.state not in (*_UNUSABLE, "skipped")
    )
