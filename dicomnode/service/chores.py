"""Work that recurs. It is timed on the monotonic clock, so that setting the machine's clock holds none of it up."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dicomnode.logs import where

log = logging.getLogger(__name__)


@contextmanager
def recurring(chore: Callable[[], None], seconds: float) -> Iterator[None]:
    stopping, name = threading.Event(), chore.__name__.strip("_")

    def repeat() -> None:
        while not stopping.wait(seconds):
            with carrying_on(name):
                chore()

    threading.Thread(target=repeat, name=name, daemon=True).start()
    try:
        yield
    finally:
        stopping.set()


@contextmanager
def carrying_on(work: str) -> Iterator[None]:
    """For work that is tried again later, and must not hold up other work meanwhile."""
    try:
        yield
    except Exception as error:
        log.error("%s failed, and will run again: %s", work, where(error))
