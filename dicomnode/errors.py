"""The kinds of trouble that are not bugs, and what a user is told of the rest."""


class UserError(Exception):
    """Something that the user can mend. Commands print the message without a traceback."""


class NotAnalysable(Exception):
    """An image cannot be analysed. The message is the reason that reports and admins see."""


class Unavailable(Exception):
    """The GPU or the cluster is out of reach. No image is to blame, so none spends an attempt."""


class DeviceFull(Unavailable):
    """The GPU has no memory left, most likely because another program holds it."""


class Interrupted(Unavailable):
    """The cluster's workers went while they held this image. It may or may not be what killed them."""


def in_plain_words(error: BaseException) -> str:
    """A reason for an error that nobody foresaw. Its own message may quote a header, and its place is for the log."""
    if type(error).__name__.endswith("MemoryError"):  # PyTorch's is no subclass of Python's
        return "there was not enough memory"
    if isinstance(error, OSError) and error.strerror:
        return f"the system reported: {error.strerror.lower()}"
    return "the program met a fault of its own, which its log records"


class NotAccepted(NotAnalysable):
    """One analysis does not apply to an image of this kind. Nothing went wrong."""
