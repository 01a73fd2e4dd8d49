"""A task's history is a chain: each event names the hash of the one before it, as that was written."""

from collections.abc import Iterable

from wayline.core import runs
from wayline.core.apply import apply
from wayline.core.commands import Command, Env, Settle
from wayline.core.decide import decide
from wayline.core.errors import NotFound, TooLarge
from wayline.core.events import BrokenHistory, Event, read_event
from wayline.core.limits import EVENT_BYTES, MIB
from wayline.core.state import Head
from wayline.core.task import Task
from wayline.core.values import digest, encode


def advance(task: Task, command: Command, env: Env) -> tuple[Event, bytes] | None:
    """Decide and apply a command. Returns the event and its stored form. If it raises, the task is as it was."""
    event = decide(task, command, env)
    if event is None:
        return None
    body = encode(event)
    if len(body) > EVENT_BYTES:
        refusal = TooLarge(
            f"The change is {len(body):,} bytes, over the limit of {EVENT_BYTES // MIB} MiB for one event. "
            "Pass large data as a Blob, or split the work."
        )
        if isinstance(command, Settle) and command.plan is not None:
            return advance(task, runs.refused(command, refusal), env)
        raise refusal
    apply(task, event).head.hash = digest(body)
    return event, body


def follow(task: Task, event: Event, body: bytes) -> None:
    """Apply a stored event, which must be the task's next. A deletion needs no past, as the past goes with it."""
    head = task.head
    if event.status != "deleted":
        if event.seq != head.seq + 1:
            raise BrokenHistory(f"Task {head.id!r} has a gap: event {event.seq} comes after event {head.seq}.")
        if event.prev != head.hash:
            raise BrokenHistory(f"Task {head.id!r} has two histories: event {event.seq} follows another {head.seq}.")
    apply(task, event).head.hash = digest(body)


def fold(task_id: str, bodies: Iterable[bytes], until: int | None = None) -> Task:
    """The whole task after its events, or after those up to `until`."""
    task = Task(Head(task_id))
    for body in bodies:
        event = read_event(body)
        if until is not None and event.seq > until:
            break
        follow(task, event, body)
    return task


def at_step(task_id: str, bodies: Iterable[bytes], step: int) -> Task:
    """The whole task at the last moment when `step` was open and still wanted: where a fork of that step starts."""
    task = Task(Head(task_id))
    for body in bodies:
        event = read_event(body)
        if step in event.closed or any(changed.number == step and changed.dropped for changed in event.changed):
            break
        follow(task, event, body)
    if step <= 0 or task.step(step) is None:
        raise NotFound(f"Task {task_id!r} has no step {step}. See its steps with `wayline status`.", "step")
    return task
