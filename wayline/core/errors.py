"""Errors whose message is written for the user: it names the cause and ends in a remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class WaylineError(Exception):
    """Shown to the user as one message, with no traceback."""


class Unavailable(WaylineError):
    """A server cannot be reached just now. The same call may work later."""


class Refused(WaylineError):
    """A request that was understood and changed nothing."""

    status = 400

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class Unauthorized(Refused):
    """The API key is missing, wrong or revoked."""

    status = 401


class Forbidden(Refused):
    """The API key does not allow the request."""

    status = 403


class NotFound(Refused):
    """No such task or step."""

    status = 404


class Conflict(Refused):
    """The task's present state forbids the request."""

    status = 409


class TooLarge(Refused):
    """A stated limit was passed."""

    status = 413


class Invalid(Refused):
    """A value has the wrong form."""

    status = 422


class LeaseLost(Conflict):
    """The step has settled already, or belongs to another worker now."""


def no_task(task_id: str) -> NotFound:
    return NotFound(f"There is no task {task_id!r}. Check the id with `wayline tasks`.", "id")


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the valid name closest to a wrong one, or nothing."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    close = get_close_matches(name[:200].lower(), by_lower, n=1, cutoff=0.5)
    return f" Did you mean {by_lower[close[0]]!r}?" if close else ""


def shorten(text: str, limit: int) -> str:
    """Cut the middle out of a long text: both ends of a traceback or a message matter."""
    return text if len(text) <= limit else f"{text[: limit // 2]} … {text[-limit // 2 :]}"
