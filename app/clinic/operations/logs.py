"""The log of a server, worker or receiver: one JSON object a line, on standard error."""

import json
import logging
import sys
import threading
import traceback
from datetime import UTC, datetime
from typing import Any

_OURS = ("foredose", "app")


class JsonLines(logging.Formatter):
    """Formats a record with its `fields`. A library's message and an exception's text are left out.

    Either can quote a patient's file, row or ID, so the line gives the place in the code instead.
    """

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
        }
        if record.name.partition(".")[0] in _OURS:
            line |= {"message": record.getMessage(), **getattr(record, "fields", {})}
        else:
            line["message"] = f"Logged by a library, at {record.pathname}:{record.lineno}."
        if record.exc_info and (error := record.exc_info[1]):
            line |= {"exception": type(error).__name__, "traceback": traceback.format_tb(error.__traceback__)}
        return json.dumps(line, default=str)


def start_logging() -> None:
    """Send this process's logs, warnings and uncaught errors of threads to standard error, as JSON."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    for name in _OURS:
        logging.getLogger(name).setLevel(logging.INFO)
    logging.getLogger("dbos").handlers = [logging.NullHandler()]  # or it adds a plain one of its own
    logging.captureWarnings(True)
    threading.excepthook = _log_uncaught


def _log_uncaught(uncaught: threading.ExceptHookArgs) -> None:
    logging.getLogger("foredose").error("A thread ended with a fault.", exc_info=uncaught.exc_value)
