"""Subscribers: a task for each event that matches, whose input tells what happened."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Generic, Literal, TypeVar, get_args

from msgspec import Raw
from pydantic import BaseModel

from wayline.agents.errors import Failure
from wayline.core import events
from wayline.core.commands import Handoff, Submit
from wayline.core.errors import Invalid, nearest
from wayline.core.state import Head, Origin, Status
from wayline.core.values import digest, encode

T = TypeVar("T")
Start = Literal["now", "beginning"]
Kind = events.EventType | Literal["question_asked", "task_waiting", "task_completed", "task_failed"]
_KINDS = [kind for part in get_args(Kind) for kind in get_args(part) if kind != "task_deleted"]


class Question(BaseModel):
    step: int
    """The step to answer."""
    question: Any
    answer_schema: Any


class Delivery(BaseModel):
    """Work that a step passed on."""

    step: int
    agent: str
    input: Any


class Event(BaseModel, Generic[T]):
    """The input of a subscriber. `Event[Review]` makes `output` a `Review`."""

    type: str
    """The first of the subscriber's types that the event matched."""
    task: str
    seq: int
    at: datetime
    agent: str
    """The agent whose step caused the event, or the task's first if no step did."""
    step: int | None = None
    attempt: int | None = None
    status: Status | None = None
    """The task's new status, if it changed."""
    output: T | None = None
    """The step's value, the answer, the message or the call's result; for `task_completed`, the task's result."""
    handoffs: list[Delivery] = []
    """The steps that were opened, if there is no `output`."""
    questions: list[Question] = []
    failure: Failure | None = None


@dataclass(frozen=True)
class Subscriber:
    agent: str
    address: str
    kinds: Sequence[str]
    causes: frozenset[str]
    """The agents whose events it wants. Empty for all."""
    start: Start

    def group(self, namespace: str) -> str:
        return f"{namespace}.subscriber.{self.agent}"

    def may_want(self, type: str, status: str) -> bool:
        """From a record's headers, so that most records are never decrypted or parsed."""
        return type in self.kinds or f"task_{status}" in self.kinds or "question_asked" in self.kinds

    def match(self, event: events.Event) -> str | None:
        if self.causes and event.agent and self.causes.isdisjoint((event.agent, event.route)):
            return None
        found = {event.type, f"task_{event.status}"}
        if any(step.state == "asking" for step in event.opened):
            found.add("question_asked")
        return next((kind for kind in self.kinds if kind in found), None)

    def command(self, event: events.Event, head: Head) -> Submit | None:
        """The same event always gives the same id. Nothing that descends from a subscriber's task starts it again."""
        kind, agent = self.match(event), event.agent or head.agent
        via = head.origin.via if head.origin else ()
        if kind is None or self.agent in via or (self.causes and self.causes.isdisjoint((agent, event.route))):
            return None
        request = digest(encode([event.task, event.seq]))
        return Submit(
            Handoff(self.address, Raw(encode(_told(event, kind, agent)))),
            request,
            traceparent=event.traceparent,
            origin=Origin(event.task, seq=event.seq, via=(*via, self.agent)),
            task=f"{self.agent}.{request}",
            by="subscriber",
        )


def check_subscription(kinds: Sequence[object], start: object) -> None:
    if not kinds or not all(isinstance(kind, str) for kind in kinds):
        raise Invalid('@app.on needs the types of event to run for. Write it as @app.on("task_failed").')
    for kind in map(str, kinds):
        if kind not in _KINDS:
            remedy = nearest(kind, _KINDS) or f" Use {', '.join(_KINDS)}."
            raise Invalid(f"{kind!r} is not a type of event that can be subscribed to.{remedy}")
    if start not in get_args(Start):
        raise Invalid(f'@app.on got start={start!r}. Give "now" or "beginning".')


def _told(event: events.Event, kind: str, agent: str) -> dict[str, Any]:
    """An `Event`, in which users' values stay the JSON text that they are."""
    output = (event.result or event.value) if kind == "task_completed" else event.value
    opened = [(step, step.payload) for step in event.opened if step.payload]
    return {
        "type": kind,
        "task": event.task,
        "seq": event.seq,
        "at": datetime.fromtimestamp(event.at, UTC),
        "agent": agent,
        "step": event.step or None,
        "attempt": event.attempt or None,
        "status": event.status,
        "output": output or None,
        "handoffs": [
            {"step": step.number, "agent": step.agent, "input": payload.input}
            for step, payload in opened
            if step.agent and not output
        ],
        "questions": [
            {"step": step.number, "question": payload.input, "answer_schema": payload.schema}
            for step, payload in opened
            if step.state == "asking"
        ],
        "failure": event.failure or event.error,
    }
