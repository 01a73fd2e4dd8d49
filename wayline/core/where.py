"""Answers "where is this task, and why?"."""

from collections.abc import Mapping
from datetime import UTC, datetime

from msgspec import Struct

from wayline.core.blackboard import assemble
from wayline.core.entries import STATE
from wayline.core.errors import shorten
from wayline.core.state import Step
from wayline.core.task import Task
from wayline.core.values import decode
from wayline.core.views import BudgetView, ErrorView, OriginView, StepView, Summary, TaskView, UsageView


class Staffing(Struct, frozen=True):
    """What is known of an agent's workers."""

    workers: int
    attempts: int
    version: int = 1
    """The newest version of its input that a live worker reads."""
    outage: str = ""
    """Why its breaker is open, if it is."""


Fleet = Mapping[str, Staffing]
Waits = Mapping[tuple[str, int], str]
"""The limit or lock that each of some steps waits for, in words."""
_FIRST = ["failed", "running", "queued", "asking", "delayed", "colliding", "held", "receiving", "stopping"]


def view(task: Task, now: float, fleet: Fleet, waits: Waits | None = None) -> TaskView:
    """Show a task, with the steps and blackboard that are loaded."""
    head = task.head
    assert head.status != "deleted"
    steps = sorted((step for step in task.steps.values() if step and not step.join), key=lambda step: step.number)
    shown = [_step_view(task, step) for step in steps]
    for each in shown if waits else ():
        each.waits_for = waits.get((head.id, each.step)) if waits else None
    state = task.entries.get(STATE)
    error, budget, origin = head.error, head.budget, head.origin
    return TaskView(
        head.id,
        head.agent,
        head.status,
        _where(task, list(zip(steps, shown, strict=True)), now, fleet),
        shown,
        {name: value for name, (_, value) in assemble(state).items()} if state else {},
        task.result or None,
        ErrorView(error.kind, error.type, error.message, error.traceback, error.agent, error.step, error.attempts)
        if error
        else None,
        UsageView(head.usage.tokens, head.usage.cost),
        head.seq,
        datetime.fromtimestamp(head.created_at, UTC),
        datetime.fromtimestamp(head.updated_at, UTC),
        Summary(head.steps, head.queued_seconds, head.running_seconds),
        BudgetView(budget.tokens, budget.cost) if budget else None,
        OriginView(origin.task, origin.step or None, origin.seq or None) if origin else None,
        head.traceparent[3:35] or None,
    )


def duration(seconds: float) -> str:
    seconds = max(seconds, 0.0)
    for unit, size, limit in (("ms", 0.001, 1), ("s", 1, 120), ("min", 60, 7200), ("h", 3600, 172_800)):
        if seconds < limit:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds / 86_400:.0f} days"


def _step_view(task: Task, step: Step) -> StepView:
    assert step.state != "joining"
    lease = task.leases.get(step.number)
    asked = step.payload if step.state == "asking" else None
    return StepView(
        step.number,
        step.agent or None,
        "running" if lease and step.state == "queued" else "held" if step.held else step.state,
        step.attempt,
        lease.worker if lease else None,
        datetime.fromtimestamp(lease.since if lease else step.ready_at, UTC),
        asked.input if asked else None,
        asked.schema if asked else None,
        step.note or None,
    )


def _where(task: Task, steps: list[tuple[Step, StepView]], now: float, fleet: Fleet) -> str:
    head = task.head
    if head.error:
        place = f" in {head.error.agent}" if head.error.agent else ""
        return f"failed{place}: {head.error.type}: {_line(head.error.message)}"
    if head.status in ("completed", "cancelled"):
        stopping = sum(shown.state == "stopping" for _, shown in steps)
        if stopping:
            return f"{head.status}: {stopping} running step{'s' * (stopping > 1)} asked to stop"
        took = duration(head.updated_at - head.created_at)
        return f"completed in {took}" if head.status == "completed" else "cancelled: every step has stopped"
    if head.books.pause == "budget" and not head.books.active:
        return f"out of budget after {head.usage.tokens:,} tokens and a cost of {head.usage.cost:g}: raise it or cancel"
    if not steps:
        return head.status
    step, shown = steps[0] if len(steps) == 1 else min(steps, key=lambda pair: _FIRST.index(pair[1].state))
    others = max(len(steps), head.books.active) - 1
    return _step_where(step, shown, now, fleet) + (f", and {others:,} more open" if others else "")


def _step_where(step: Step, shown: StepView, now: float, fleet: Fleet) -> str:
    staffing = fleet.get(step.agent)
    attempt = f"attempt {step.attempt}" + (f" of {staffing.attempts}" if staffing else "")
    age = now - shown.since.timestamp()
    match shown.state:
        case "running" if shown.waits_for:
            return f"running in {step.agent} on {shown.worker}, and waiting for {shown.waits_for}"
        case "running":
            return f"running in {step.agent} on {shown.worker} for {duration(age)}, {attempt}"
        case "queued" if not staffing or not staffing.workers:
            return f"queued for {step.agent}: no live worker"
        case "queued" if staffing and step.version > staffing.version:
            return (
                f"queued for {step.agent}: its input is version {step.version}, "
                f"and no live worker reads past version {staffing.version}"
            )
        case "queued" if staffing and staffing.outage:
            return f"queued for {step.agent}: its circuit breaker is open, after {_line(staffing.outage)}"
        case "queued" if shown.waits_for:
            return f"queued for {step.agent} for {duration(age)}: waiting for {shown.waits_for}"
        case "queued":
            return f"queued for {step.agent} for {duration(age)}"
        case "delayed" if step.note:
            return f"{step.agent} runs again in {duration(-age)}, {attempt}, after {_line(step.note)}"
        case "delayed":
            return f"{step.agent} starts in {duration(-age)}"
        case "asking" if shown.question:
            text = bytes(shown.question).decode()
            return "waiting for an answer: " + _line(decode(text) if text.startswith('"') else text)
        case "asking":
            return "waiting for an answer"
        case "receiving":
            return "waiting for a message"
        case "colliding":
            return f"{step.agent} waits its turn: {_line(step.note)}"
        case _:
            return f"{step.agent} is {shown.state}"


def _line(text: str) -> str:
    return " ".join(shorten(text, 200).split())
