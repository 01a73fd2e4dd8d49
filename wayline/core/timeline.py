"""A task's history as people read it: its steps, who sent each to whom, and how every attempt went.

The cost is linear in the events. Values stay as their JSON, and are empty where there is none.
"""

from collections.abc import Iterable
from typing import Literal

from msgspec import Raw, Struct

from wayline.core.apply import with_input
from wayline.core.entries import Branch, Call
from wayline.core.events import Event
from wayline.core.state import Fault, Step, Usage
from wayline.core.values import NOTHING
from wayline.core.views import StepView

Ending = Literal["settled", "failed", "retried", "postponed", "stale", "interrupted", "stopped"]
_ENDINGS: dict[str, Ending] = {
    "step_settled": "settled",
    "step_failed": "failed",
    "attempt_failed": "retried",
    "step_postponed": "postponed",
    "step_went_stale": "stale",
    "step_interrupted": "interrupted",
    "step_stopped": "stopped",
}
_OUTSIDE = {"task_submitted": "client", "task_forked": "fork", "join_timed_out": "timeout"}
_WAITERS = {"asking": "question", "receiving": "message"}


class RecordedCall(Struct, gc=False):
    """The result of a `ctx.once`."""

    name: str
    at: float
    value: Raw
    usage: Usage | None = None


class Attempt(Struct):
    """One run of a step's function. Runs that cost no attempt share their `number` with the next."""

    number: int
    worker: str
    queued_at: float
    started_at: float | None = None
    """Unknown while the attempt has neither ended nor been seen running."""
    ended_at: float | None = None
    ending: Ending | None = None
    error: Fault | None = None
    note: str = ""
    """Why the step was put back."""
    usage: Usage = Usage()
    calls: list[RecordedCall] = []


class StepLine(Struct):
    """A step, which is also one message: from `senders` to `receiver`."""

    step: int
    agent: str
    """Empty for a step that waits for an answer or a message."""
    receiver: str
    """The agent, or "question" or "message"."""
    senders: list[str]
    """The receivers of the steps in `after`, each once; else "client", "fork" or "timeout"."""
    after: list[int]
    """The steps that its input came from: one, or the branches of a gather."""
    depth: int
    """How many gathers it is inside."""
    opened_at: float
    ready_at: float
    """When it could last start, or can."""
    state: str
    """Either "done", "cancelled", or the state of an open step as in `StepView`."""
    input: Raw
    kept: Raw
    output: Raw = NOTHING
    """Its value, or the answer or message. A step that returned a handoff or the like has only `sent`."""
    sent: list[int] = []
    """The steps that were opened when it ended."""
    closed_at: float | None = None
    attempts: list[Attempt] = []

    @property
    def queued_seconds(self) -> float:
        return sum(a.started_at - a.queued_at for a in self.attempts if a.started_at is not None)

    @property
    def running_seconds(self) -> float:
        """Of the attempts that have ended."""
        return sum(max(a.ended_at - a.started_at, 0.0) for a in self.attempts if a.started_at and a.ended_at)

    @property
    def usage(self) -> Usage:
        return Usage(sum(a.usage.tokens for a in self.attempts), sum(a.usage.cost for a in self.attempts))


class Mark(Struct, gc=False):
    """An event that belongs to no step, such as a cancel, a retry, a timeout or an early message."""

    seq: int
    type: str
    at: float
    by: str


class Timeline:
    """Takes a task's events in order, from the first."""

    def __init__(self) -> None:
        self.steps: dict[int, StepLine] = {}
        self.marks: list[Mark] = []
        self.started_at = self.updated_at = 0.0
        self.seq = 0
        self._parents: dict[int, int] = {}
        self._delivered: dict[int, list[int]] = {}

    def add(self, event: Event) -> None:
        self.started_at, self.updated_at, self.seq = self.started_at or event.at, event.at, event.seq
        line = self.steps.get(event.step)
        if line is None:
            self.marks.append(Mark(event.seq, event.type, event.at, event.by))
        sources = self._sources(event) if line else []
        senders = list(dict.fromkeys(self.steps[n].receiver for n in sources)) or [_OUTSIDE.get(event.type, "client")]
        for entry in event.entries:
            if isinstance(entry, Branch) and sources:
                self._delivered.setdefault(entry.join, []).extend(sources)
        for step in event.opened:
            self._parents[step.number] = step.parent
            if not step.join:
                self.steps[step.number] = _opened(with_input(step, event.value), senders, sources, event.at)
                if line:
                    line.sent.append(step.number)
        for step in event.changed:
            if changed := self.steps.get(step.number):
                changed.state, changed.ready_at = _state(step), step.ready_at
                if step.route:
                    changed.agent = changed.receiver = step.agent
        for number in event.closed:
            if closed := self.steps.get(number):
                closed.state, closed.closed_at = "cancelled", event.at
        if line:
            _note(line, event)

    def show_running(self, open_steps: Iterable[StepView]) -> None:
        """Add what no event tells: which steps a worker holds now. Call it after the last event."""
        for view in open_steps:
            line = self.steps.get(view.step)
            if line and view.worker and line.state in ("queued", "stopping"):
                attempt = _current(line, view.attempt, view.worker)
                line.state, attempt.started_at = view.state, view.since.timestamp()

    def _sources(self, event: Event) -> list[int]:
        """The event's step, and the earlier branches of each gather that it completed."""
        sources, closed, node = [event.step], set(event.closed), event.step
        while (node := self._parents.get(node, 0)) in closed:
            sources += self._delivered.pop(node, ())
        return sorted(set(sources))


def timeline(events: Iterable[Event], open_steps: Iterable[StepView] = ()) -> Timeline:
    made = Timeline()
    for event in events:
        made.add(event)
    made.show_running(open_steps)
    return made


def _state(step: Step) -> str:
    return "held" if step.held else step.state


def _opened(step: Step, senders: list[str], after: list[int], at: float) -> StepLine:
    input, kept = (step.payload.input, step.payload.kept) if step.payload else (NOTHING, NOTHING)
    receiver = step.agent or _WAITERS.get(step.state, step.state)
    return StepLine(
        step.number, step.agent, receiver, senders, after, len(step.path), at, step.ready_at, _state(step), input, kept
    )


def _current(line: StepLine, number: int, worker: str) -> Attempt:
    if not line.attempts or line.attempts[-1].ending:
        line.attempts.append(Attempt(number, worker, line.ready_at))
    return line.attempts[-1]


def _note(line: StepLine, event: Event) -> None:
    """Take in what an event says of its own step."""
    if event.type in ("step_settled", "question_answered", "message_sent"):
        line.state, line.output = "done", event.value
    if not event.attempt:
        return
    attempt = _current(line, event.attempt, event.by)
    if event.usage:
        attempt.usage = attempt.usage.plus(event.usage)
    for entry in event.entries:
        if isinstance(entry, Call):
            attempt.calls.append(RecordedCall(entry.name, event.at, entry.value or event.value, event.usage))
    if event.queued_at is not None:
        attempt.queued_at, attempt.started_at, attempt.ended_at = event.queued_at, event.started_at, event.at
        attempt.ending, attempt.error = _ENDINGS.get(event.type, "stopped"), event.error
        attempt.note = next((step.note for step in event.changed if step.number == line.step), "")
        if attempt.ending == "failed":
            line.state = "failed"
