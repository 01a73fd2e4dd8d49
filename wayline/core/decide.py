"""`decide`: the event that a command causes."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec.structs import replace

from wayline.core import actions, commands, runs
from wayline.core.commands import Command, Env
from wayline.core.draft import Draft
from wayline.core.errors import no_task
from wayline.core.events import Event
from wayline.core.state import Status, Step
from wayline.core.task import Task
from wayline.core.values import NOTHING

_DECISIONS: dict[type[Command], Callable[[Task, Any, Env], Draft | None]] = {
    commands.Submit: actions.submit,
    commands.Fork: actions.fork,
    commands.Answer: actions.answer,
    commands.Send: actions.send,
    commands.Wake: actions.wake,
    commands.Reroute: actions.reroute,
    commands.Cancel: actions.cancel,
    commands.Resume: actions.resume,
    commands.SetBudget: actions.set_budget,
    commands.Delete: actions.delete,
    commands.Settle: runs.settle,
    commands.Record: runs.record,
    commands.Release: runs.release,
}
CREATING = (commands.Submit, commands.Fork)


def decide(task: Task, command: Command, env: Env) -> Event | None:
    """Returns None for a command that has had its effect already, and raises `Refused` for one that may not."""
    if (not task.head.seq or task.head.status == "deleted") and not isinstance(command, CREATING):
        raise no_task(command.task)
    draft = _DECISIONS[type(command)](task, command, env)
    if draft is None:
        return None
    if draft.event.status != "deleted":
        _conclude(draft)
    return draft.event


def _conclude(draft: Draft) -> None:
    """What follows from any change, whatever caused it."""
    head, event = draft.task.head, draft.event
    status: Status = event.status or ("failed" if draft.fault else head.status)
    if draft.books.turn:
        _pass_turn(draft)
    if draft.books.pause or status == "failed" or head.budget or event.budget:
        _pause(draft, status)
    _list_changes(draft)
    if status in ("running", "waiting"):
        status = "running" if draft.books.active else "waiting"
    event.status = status if status != head.status or not head.seq else None
    if event.status == "failed" and draft.fault is not event.error:
        event.failure = draft.fault
    if event.result is event.value:
        event.result = NOTHING


def _pass_turn(draft: Draft) -> None:
    holder = draft.step(draft.books.turn)
    if holder is None or holder.state != "queued":
        following = draft.pop_step("turns", "colliding")
        draft.book(turn=draft.requeue(following).number if following else 0)


def _pause(draft: Draft, status: Status) -> None:
    """While a task is failed or out of budget nothing starts. What is running may finish, as it is paid for."""
    head, event = draft.task.head, draft.event
    budget = event.budget or head.budget
    pause: Literal["", "failed", "budget"] = ""
    if status == "failed":
        pause = "failed"
    elif status in ("running", "waiting") and budget:
        pause = "budget" if budget.spent_by(head.usage.plus(event.usage) if event.usage else head.usage) else ""
    for step in draft.open_steps() if pause != draft.books.pause else [s for s in draft.steps.values() if s]:
        startable = step.state in ("queued", "delayed", "colliding") and not draft.is_running(step)
        held = bool(pause) and (startable or (pause == "failed" and step.state == "joining"))
        if held != step.held:
            draft.change(step, held=held, ready_at=step.ready_at if held else max(step.ready_at, draft.now))
    draft.book(pause=pause)


def _list_changes(draft: Draft) -> None:
    task, event = draft.task, draft.event
    active, count = draft.books.active, draft.books.open
    for number, step in draft.steps.items():
        before = task.steps.get(number)
        if before:
            active -= before.active
            count -= 1
        if step:
            active += step.active
            count += 1
            if before:
                event.changed.append(replace(step, payload=None))
            else:
                event.opened.append(_without_repeat(step, event))
        elif before:
            event.closed.append(number)
    for group, rows in draft.entries.items():
        for name, entry in rows.items():
            if entry is None:
                event.removed.append((group, name))
            else:
                event.entries.append(replace(entry, value=NOTHING) if entry.value is event.value else entry)
    if active != draft.books.active or count != draft.books.open:
        draft.book(active=active, open=count)
    if draft.books != task.head.books:
        event.books = draft.books


def _without_repeat(step: Step, event: Event) -> Step:
    if event.value and step.payload and step.payload.input is event.value:
        return replace(step, payload=replace(step.payload, input=NOTHING))
    return step
