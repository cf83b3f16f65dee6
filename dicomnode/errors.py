"""The two kinds of trouble that are not bugs."""


class UserError(Exception):
    """Something that the user can mend. Commands print the message without a traceback."""


class NotAnalysable(Exception):
    """An image cannot be analysed. The message is the reason that reports and admins see."""
