"""Times as people read them."""

import time
from datetime import datetime

DAY = 86_400


def ago(moment: float | None) -> str:
    if moment is None:
        return "never"
    seconds = time.time() - moment
    for unit, length in (("days", DAY), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f} {unit} ago"
    return f"{max(seconds, 0):.0f} s ago"


def soon(moment: float | None) -> str:
    return f"at {datetime.fromtimestamp(moment):%H:%M:%S}" if moment and moment > time.time() + 0.5 else "now"


def clock(moment: float | None) -> str:
    return "" if moment is None else f"{datetime.fromtimestamp(moment):%Y-%m-%d %H:%M:%S}"
