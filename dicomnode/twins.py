"""One exposure may arrive twice, For Presentation and For Processing. One of the two speaks for it."""

from collections.abc import Sequence
from typing import Literal, Protocol, TypeVar

State = Literal["queued", "held", "analysed", "skipped", "failed", "replaced"]
TWIN_REASON = "its For Presentation twin stands in for it"


class View(Protocol):
    @property
    def for_processing(self) -> bool: ...
    @property
    def exposures(self) -> list[str]: ...
    @property
    def state(self) -> State: ...


V = TypeVar("V", bound=View)


def views_to_report(views: Sequence[V]) -> list[V]:
    """Without those that a twin stands in for. Any that is still `held` must now be analysed."""
    return [view for view in views if not any(_stands_in(twin, view) for twin in views)]


def _stands_in(twin: View, view: View) -> bool:
    if twin.for_processing == view.for_processing or set(twin.exposures).isdisjoint(view.exposures):
        return False
    presentation, processing = (view, twin) if twin.for_processing else (twin, view)
    processing_speaks = presentation.state == "failed" and processing.state != "skipped"
    return twin.for_processing == processing_speaks
