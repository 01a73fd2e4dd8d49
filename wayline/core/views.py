"""A task as the REST API and the clients show it."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct


class StepView(Struct, gc=False):
    """An open step."""

    step: int
    agent: str | None
    state: Literal["queued", "running", "delayed", "colliding", "held", "asking", "receiving", "failed", "stopping"]
    attempt: int
    worker: str | None
    since: datetime
    question: Any = None
    answer_schema: Any = None
    note: str | None = None
    waits_for: str | None = None


class ErrorView(Struct, gc=False):
    """Why a task failed."""

    kind: str
    type: str
    message: str
    traceback: str
    agent: str
    step: int
    attempts: int


class UsageView(Struct, gc=False):
    tokens: int
    cost: float


class BudgetView(Struct, gc=False):
    tokens: int | None
    cost: float | None


class Summary(Struct, gc=False):
    """What the task's topology has cost: its deliveries, and the time that its steps spent queued and running."""

    messages: int
    queued_seconds: float
    running_seconds: float


class OriginView(Struct, gc=False):
    """The task that this one was forked from (at `step`), or whose event (`seq`) started it."""

    task: str
    step: int | None
    seq: int | None


class TaskView(Struct, gc=False):
    id: str
    agent: str
    status: Literal["running", "waiting", "completed", "failed", "cancelled"]
    where: str
    steps: list[StepView]
    state: dict[str, Any]
    result: Any
    error: ErrorView | None
    usage: UsageView
    seq: int
    created_at: datetime
    updated_at: datetime
    summary: Summary
    budget: BudgetView | None = None
    origin: OriginView | None = None
    trace_id: str | None = None
    forks: list[str] | None = None
    """The ids of its newest forks. Only a plain `get` looks for them."""


class TaskList(Struct):
    tasks: list[TaskView]
    next: str | None = None


class EventList(Struct):
    events: list[dict[str, Any]]
    next: int | None = None


class Missing(Struct):
    """In a stream of tasks: one that does not exist."""

    missing: str
