"""Telling waiting threads that the ledger has changed, so that they need not poll it."""

import threading

_LONGEST_WAIT_SECONDS = 1.0  # commands change the ledger from other processes, and retries fall due


class Wakeup:
    def __init__(self) -> None:
        self.rings = 0
        self._condition = threading.Condition()

    def ring(self) -> None:
        with self._condition:
            self.rings += 1
            self._condition.notify_all()

    def wait(self, rings_before_looking: int, seconds: float = _LONGEST_WAIT_SECONDS) -> None:
        with self._condition:
            self._condition.wait_for(lambda: self.rings != rings_before_looking, seconds)
