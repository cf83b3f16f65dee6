"""What a task's failure in another process looks like to the one that asked for it."""

from dicomnode.errors import in_plain_words
from dicomnode.logs import where

KILLED_THE_CLUSTER = "it crashed the cluster's workers again and again"


class TaskFailed(Exception):
    """The process crashed, hung or met a bug. The message holds no patient details."""

    def __init__(self, reason: str, place: str = "") -> None:
        super().__init__(reason, place)
        self.reason, self.place = reason, place  # reports give the reason alone

    def __str__(self) -> str:
        return f"{self.reason} ({self.place})" if self.place else self.reason

    @classmethod
    def by(cls, error: Exception) -> "TaskFailed":
        return cls(in_plain_words(error), where(error))
