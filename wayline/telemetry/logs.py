"""A process's log, as text or as JSON. Whoever logs while a step runs gets that step's names on the line."""

import json
import logging
import math
import sys
from datetime import UTC, datetime
from typing import Any

from wayline.agents.runner import current
from wayline.core.text import safe
from wayline.ids import current_traceparent

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class TextFormatter(logging.Formatter):
    """Only the first line of a record starts in the first column, so no message can pass for a second record."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def formatMessage(self, record: logging.LogRecord) -> str:
        names = " ".join(f"{name}={value}" for name, value in _whereabouts().items())
        return super().formatMessage(record) + (f" [{names}]" if names else "")

    def format(self, record: logging.LogRecord) -> str:
        return safe(super().format(record)).replace("\n", "\n  | ")


class JsonFormatter(logging.Formatter):
    """One line of ASCII for each record. What a caller adds stays inside `extra`."""

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_whereabouts(),
        }
        if extra := {str(name): _plain(value) for name, value in vars(record).items() if name not in _STANDARD}:
            line["extra"] = extra
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        if record.stack_info:
            line["stack"] = record.stack_info
        return json.dumps(line)


def configure(format: str | None, level: str) -> None:
    """Log to stderr. With no format, a terminal gets text and anything else JSON."""
    handler = logging.StreamHandler()
    text = format == "text" if format else sys.stderr.isatty()
    handler.setFormatter(TextFormatter() if text else JsonFormatter())
    logging.basicConfig(level=level.upper(), handlers=[handler])
    logging.captureWarnings(True)
    # One logs each change that it sees, and the other warns of each query that a shut-down cuts short.
    for chatty in ("watchfiles", "psycopg"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    # The model SDKs' HTTP clients log each request's URL, whose query may hold a key.
    for client in ("httpx", "httpx2"):
        logging.getLogger(client).setLevel(logging.WARNING)


def _whereabouts() -> dict[str, str | int]:
    names: dict[str, str | int] = {}
    traceparent = current_traceparent()
    if run := current.get():
        claim = run.claim
        names = {"task": claim.task, "step": claim.step.number, "agent": run.agent.name, "attempt": claim.step.attempt}
        traceparent = traceparent or claim.traceparent
    if traceparent:
        _, names["trace_id"], names["span_id"], _ = traceparent.split("-")
    return names


def _plain(value: object) -> object:
    is_json = value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_json else str(value)
