"""Logging that holds no patient names or IDs."""

import json
import logging
import traceback
import warnings

# These quote attribute values and URLs in their messages.
_SILENCED = ("pydicom", "pynetdicom", "highdicom", "urllib3", "python_multipart")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps({"time": self.formatTime(record), "level": record.levelname, "message": record.getMessage()})


def silence_libraries() -> None:
    for name in _SILENCED:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        warnings.filterwarnings("ignore", module=name)


def start_logging(log_format: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        JsonFormatter() if log_format == "json" else logging.Formatter("%(asctime)s %(levelname)-7s %(message)s")
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("dicomnode").setLevel(logging.INFO)


def where(error: BaseException) -> str:
    """An error's kind and place, without its message, which may quote a header."""
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = " < ".join(f"{frame.filename.rsplit('/', 1)[-1]}:{frame.lineno}" for frame in reversed(frames))
    cause = getattr(error, "strerror", None) or getattr(getattr(error, "orig", None), "sqlite_errorname", None)
    return f"{type(error).__name__}{f' ({cause})' if cause else ''} at {places}"
