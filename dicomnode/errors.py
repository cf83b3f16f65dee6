"""The kinds of trouble that are not bugs."""


class UserError(Exception):
    """Something that the user can mend. Commands print the message without a traceback."""


class NotAnalysable(Exception):
    """An image cannot be analysed. The message is the reason that reports and admins see."""


class Unavailable(Exception):
    """The GPU or the cluster is out of reach. No image is to blame, so none spends an attempt."""
