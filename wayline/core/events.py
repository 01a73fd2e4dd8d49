"""The event: one atomic change of one task, in the form that it has on the log."""

from typing import Literal

import msgspec
from msgspec import Raw, Struct

from wayline.core.entries import Entry, Key
from wayline.core.errors import WaylineError
from wayline.core.state import Books, Budget, Fault, Origin, Status, Step, Usage
from wayline.core.values import NOTHING

FORMAT = 1

EventType = Literal[
    "task_submitted",
    "task_forked",
    "task_cancelled",
    "task_retried",
    "task_deleted",
    "budget_changed",
    "step_settled",
    "step_failed",
    "attempt_failed",
    "step_postponed",
    "step_went_stale",
    "step_interrupted",
    "step_stopped",
    "step_released",
    "step_rerouted",
    "call_recorded",
    "usage_recorded",
    "question_answered",
    "message_sent",
    "join_timed_out",
]


class Event(Struct, omit_defaults=True, gc=False):
    """`type` is the cause, and the fields from `opened` on are its effects.

    `value` is written once: an opened step's input, an entry's value or the result that would repeat it is left out.
    """

    v: int
    task: str
    seq: int
    type: EventType
    at: float
    prev: str = ""
    """The hash of the task's previous event."""
    by: str = ""
    """The worker or the API key that caused it."""
    traceparent: str = ""
    step: int = 0
    agent: str = ""
    route: str = ""
    """The route or capability that led the step to `agent`."""
    attempt: int = 0
    run: int = 0
    chunks: int = 0
    """How many chunks the run had emitted when it ended."""
    queued_at: float | None = None
    started_at: float | None = None
    value: Raw = NOTHING
    error: Fault | None = None
    usage: Usage | None = None
    request: str = ""
    origin: Origin | None = None
    numbered: tuple[int, int] | None = None
    """For a fork: how many steps and joins its source had, since the blackboard names its writers by them."""
    budget: Budget | None = None
    opened: list[Step] = []
    changed: list[Step] = []
    closed: list[int] = []
    entries: list[Entry] = []
    removed: list[Key] = []
    books: Books | None = None
    status: Status | None = None
    """The task's new status, if it changed."""
    result: Raw = NOTHING
    failure: Fault | None = None
    """Why the task failed, if that is not `error`."""


class Label(Struct, gc=False):
    """The few fields of an event that address it, which are quick to read."""

    v: int
    task: str
    seq: int
    type: str
    prev: str = ""
    status: str = ""
    traceparent: str = ""


class BrokenHistory(WaylineError):
    """An event cannot be read, or does not follow the one before it."""


class NewerFormat(BrokenHistory):
    """An event was written by a newer Wayline."""


_read_event = msgspec.json.Decoder(Event).decode
_read_label = msgspec.json.Decoder(Label).decode


def stops(status: str | None) -> bool:
    """Whether an event with this `status` ends a wait for its task."""
    return bool(status) and status != "running"


def read_label(body: bytes) -> Label:
    try:
        label = _read_label(body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BrokenHistory(f"A record is not a Wayline event: {error}. Let only Wayline write to the log.") from None
    if label.v > FORMAT:
        raise NewerFormat(
            f"Event {label.seq} of task {label.task!r} is in format {label.v}, "
            f"and this Wayline knows format {FORMAT}. Upgrade Wayline."
        )
    return label


def read_event(body: bytes) -> Event:
    try:
        event = _read_event(body)
        if event.v == FORMAT:
            return event
        cause = f"format {event.v} is unknown"
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        cause = str(error)
    label = read_label(body)
    raise BrokenHistory(f"Event {label.seq} of task {label.task!r} cannot be read: {cause}. Restore it from a copy.")
