"""Decisions on what the holder of a lease reports."""

from msgspec.structs import replace

from wayline.core import blackboard, flow, livelock
from wayline.core.commands import Env, Leased, Record, Release, Settle, Value
from wayline.core.draft import Draft
from wayline.core.entries import call_group
from wayline.core.errors import LeaseLost, Refused, shorten
from wayline.core.events import EventType
from wayline.core.state import Fault, Step, Usage
from wayline.core.task import Task

ALONE_AFTER_DEATHS = 2
"""A step that was running at this many deaths of a worker runs alone, and fails if that worker dies too."""
_COLLISIONS = 2


def settle(task: Task, command: Settle, env: Env) -> Draft:
    draft, step = _begin(task, "step_settled", command, env)
    draft.limits = command.limits
    if step.state == "stopping":
        return _stopped(draft, step)
    if (command.reads or command.writes) and (key := blackboard.stale_key(task, command)) is not None:
        return _stale(draft, step, key)
    if command.plan is not None:
        if command.writes:
            try:
                blackboard.write(draft, step, command)
            except Refused as refusal:
                return settle(task, refused(command, refusal), env)
        draft.close(step)
        if isinstance(command.plan, Value):
            draft.event.value = command.plan.value
        trail = livelock.report(step.trail, command.progress) if command.progress else step.trail
        flow.run(flow.start(draft, command.plan, flow.place_of(step, trail)))
    elif command.fault is None:
        draft.event.type = "step_postponed"
        draft.requeue(step, command.retry_in or 0.0, note=command.note)
    elif command.retry_in is None:
        _fail(draft, step, command.fault)
    else:
        draft.event.type, draft.event.error = "attempt_failed", _signed(command.fault, step)
        note = f"{command.fault.type}: {command.fault.message}"[:200]
        draft.requeue(step, command.retry_in, attempt=step.attempt + 1, note=note)
    return draft


def refused(command: Settle, refusal: Refused) -> Settle:
    """What a settle becomes when its outcome cannot be taken: a failure of the step, which is not retried."""
    return replace(command, plan=None, writes=[], fault=Fault("business", type(refusal).__name__, str(refusal)))


def record(task: Task, command: Record, env: Env) -> Draft | None:
    draft, step = _begin(task, "usage_recorded", command, env)
    draft.event.queued_at = draft.event.started_at = None
    call = command.call if command.call and task.entry(command.call.key) is None else None
    if call is None and draft.event.usage is None:
        return None
    if call:
        draft.event.type, draft.event.value = "call_recorded", call.value
        draft.put(call)
    spent = command.spent if draft.event.usage else step.spent
    draft.change(step, spent=spent, calls=step.calls + bool(call and call.step))
    return draft


def release(task: Task, command: Release, env: Env) -> Draft:
    draft, step = _begin(task, "step_interrupted", command, env)
    worker = task.leases[step.number].worker
    if step.state == "stopping":
        return _stopped(draft, step)
    if command.cause:
        draft.event.error = _signed(command.cause, step)
        draft.requeue(step, command.retry_in, note=f"{command.cause.type}: {command.cause.message}"[:200])
    elif not command.died:
        draft.requeue(step, note=f"handed back by {worker}")
    elif step.deaths < ALONE_AFTER_DEATHS:
        draft.requeue(step, deaths=step.deaths + 1, note=f"its worker {worker} died")
    else:
        message = (
            f"{step.agent} (step {step.number}) was running when {step.deaths + 1} workers died, the last time alone. "
            "Look in it for a crash, an exit or too much memory, then retry the task."
        )
        _fail(draft, step, Fault("crash", "WorkerKilled", message))
    return draft


def end_stopping(draft: Draft, step: Step) -> None:
    draft.event.type = "step_stopped"
    if step.dropped:
        draft.close(step)
    else:
        draft.requeue(step, note="stopped by a timeout")


def _begin(task: Task, type: EventType, command: Leased, env: Env) -> tuple[Draft, Step]:
    step = task.step(command.step)
    lease = task.leases.get(command.step)
    if step is None or lease is None or lease.token != command.token:
        raise LeaseLost(f"Step {command.step} of task {command.task!r} is no longer leased to this worker.")
    draft = Draft(task, type, command, env)
    event = draft.event
    event.step, event.agent, event.attempt, event.by = step.number, step.agent, step.attempt, lease.worker
    event.queued_at, event.started_at = min(step.ready_at, lease.since), lease.since
    event.run, event.chunks, event.route = step.run, command.chunks, step.route
    if command.spent:
        more = command.spent.plus(step.spent or Usage(), times=-1)
        event.usage = more if more.tokens > 0 or more.cost > 0 else None
    return draft, step


def _stopped(draft: Draft, step: Step) -> Draft:
    end_stopping(draft, step)
    return draft


def _stale(draft: Draft, step: Step, key: str) -> Draft:
    draft.event.type = "step_went_stale"
    if step.calls:
        draft.remove_group(call_group(step.number))
    note = f"state[{shorten(key, 80)!r}] changed after it was read"
    step = draft.requeue(step, collisions=step.collisions + 1, calls=0, note=note)
    if step.collisions >= _COLLISIONS and draft.books.turn != step.number:
        if draft.books.turn:
            draft.push_step("turns", draft.change(step, state="colliding"))
        else:
            draft.book(turn=step.number)
    return draft


def _fail(draft: Draft, step: Step, fault: Fault) -> None:
    draft.event.type, draft.event.error = "step_failed", _signed(fault, step)
    flow.run(flow.fail(draft, draft.requeue(step), draft.event.error))


def _signed(fault: Fault, step: Step) -> Fault:
    return replace(fault, agent=step.agent, step=step.number, attempts=step.attempt)
