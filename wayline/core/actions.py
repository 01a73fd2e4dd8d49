"""Decisions on what comes from outside a task: people, other programs and the passing of time."""

from msgspec import Raw
from msgspec.structs import replace

from wayline.core import flow, runs, schemas
from wayline.core.commands import Answer, Cancel, Delete, Env, Fork, Reroute, Resume, Send, SetBudget, Submit, Wake
from wayline.core.draft import Draft
from wayline.core.entries import Cell, Sent, call_group
from wayline.core.errors import Conflict, Invalid, NotFound
from wayline.core.events import EventType
from wayline.core.state import Fault, Join, Origin, Step, Trail
from wayline.core.task import Task
from wayline.core.values import decode, digest, encode

_TOP = flow.Place(0, 0, (), Trail())


def submit(task: Task, command: Submit, env: Env) -> Draft | None:
    draft = _create(task, "task_submitted", command, env)
    if draft:
        event = draft.event
        event.agent, event.budget, event.origin = command.plan.agent.partition("@")[0], command.budget, command.origin
        plan = command.plan
        if command.deadline is not None:
            plan = replace(plan, join=Join(timeout=max(command.deadline - draft.now, 0.0)))
        flow.run(flow.start(draft, plan, _TOP))
        if command.fault and (step := draft.steps[1]):
            flow.run(flow.fail(draft, step, replace(command.fault, agent=step.agent, step=1)))
    return draft


def fork(task: Task, command: Fork, env: Env) -> Draft | None:
    """Copy the source's tree and entries. What was running there is queued here, and timeouts start afresh."""
    draft = _create(task, "task_forked", command, env)
    if draft is None:
        return None
    source = command.source
    chosen = source.step(command.step)
    if chosen is None or chosen.join or chosen.dropped or (command.input and not chosen.agent):
        raise Invalid(f"Step {command.step} of task {source.head.id!r} ran no agent. Choose a step that did.", "step")
    event = draft.event
    event.agent, event.budget, event.origin = (
        source.head.agent,
        source.head.budget,
        Origin(source.head.id, command.step),
    )
    event.numbered = source.head.steps, source.head.joins
    draft.books = replace(source.head.books, active=0, open=0, pause="")
    forgotten = {call_group(step.number) for step in source.open_steps() if step is chosen or step.dropped}
    for group in sorted(source.entries.keys() - forgotten):
        for entry in source.group(group):
            draft.put(replace(entry, version=1) if isinstance(entry, Cell) else entry)
    for step in source.open_steps():
        if step is chosen:
            payload = source.payload(step)
            step = replace(step, calls=0, payload=replace(payload, input=command.input or payload.input))
        if not step.dropped:
            step = draft.open(replace(step, held=False, trail=Trail()))
            if step.state in ("queued", "stopping", "failed", "joining") or (
                step.agent and step.number == chosen.number
            ):
                _restart(draft, step)
    return draft


def answer(task: Task, command: Answer, env: Env) -> Draft:
    _require_unfinished(task, "answered")
    if not 0 < command.step <= task.head.steps:
        raise NotFound(f"Task {command.task!r} has no step {command.step}. See its open steps in its status.", "step")
    step = task.step(command.step)
    if step is None or step.state != "asking":
        raise Conflict(
            f"Step {command.step} of task {command.task!r} is not an open question: it was answered, it timed out "
            "or it asks nothing. See the open questions in the task's status.",
            "step",
        )
    schemas.check(bytes(task.payload(step).schema), decode(command.answer), "answer", "the question's type")
    draft = Draft(task, "question_answered", command, env)
    _take_in(draft, step, command.answer)
    return draft


def send(task: Task, command: Send, env: Env) -> Draft | None:
    draft = Draft(task, "message_sent", command, env)
    if command.id is not None:
        sent = Sent(command.id, Raw(encode(digest(command.body))))
        if earlier := task.entry(sent.key):
            if earlier.value != sent.value:
                raise Conflict(f"Message {command.id!r} was sent before with another body. Use a new id.", "id")
            return None
        draft.put(sent)
    _require_unfinished(task, "sent a message")
    draft.event.value = command.body
    if receiver := draft.pop_step("receivers", "receiving"):
        _take_in(draft, receiver, command.body)
    else:
        draft.push("messages", command.body)
    return draft


def wake(task: Task, command: Wake, env: Env) -> Draft | None:
    step = task.step(command.step)
    if step is None or step.held or step.wake_at is None or step.wake_at > env.now or step.number in task.leases:
        return None
    draft = Draft(task, "step_released", command, env)
    draft.event.step, draft.event.agent = step.number, step.agent
    if step.join:
        message = f"The work did not finish within its timeout of {step.join.timeout:g} s. Retry it, or allow longer."
        draft.event.type, draft.event.error = "join_timed_out", Fault("timeout", "Timeout", message)
        flow.run(flow.fail(draft, draft.change(step, trail=Trail(since=draft.event.seq)), draft.event.error))
    elif step.state == "stopping":
        runs.end_stopping(draft, step)
    else:
        draft.requeue(step)
    return draft


def reroute(task: Task, command: Reroute, env: Env) -> Draft | None:
    step = task.step(command.step)
    if step is None or step.run != command.run or not step.runnable or step.number in task.leases:
        return None
    draft = Draft(task, "step_rerouted", command, env)
    draft.event.step, draft.event.agent = step.number, command.agent
    note = f"{step.agent} had no live worker"
    draft.requeue(step, agent=command.agent, route=step.route or step.agent, ready_at=step.ready_at, note=note)
    return draft


def cancel(task: Task, command: Cancel, env: Env) -> Draft | None:
    if task.head.status == "cancelled":
        return None
    if task.head.status != "failed":
        _require_unfinished(task, "cancelled")
    draft = Draft(task, "task_cancelled", command, env)
    flow.drop(draft, *(step for step in draft.open_steps() if not step.parent and not step.dropped))
    draft.event.status = "cancelled"
    return draft


def resume(task: Task, command: Resume, env: Env) -> Draft:
    if task.head.status != "failed":
        raise Conflict(
            f"Task {command.task!r} is {task.head.status}. Only a failed task can be retried; fork this one."
        )
    draft = Draft(task, "task_retried", command, env)
    for step in draft.open_steps():
        if step.join and step.join.size and step.join.lost == step.join.size:
            raise Conflict(f"The values of a gather of task {command.task!r} were too large. Submit it anew.")
        if step.state == "failed" or (step.join and step.wake_at is not None):
            _restart(draft, step)
    draft.event.status = "running"
    return draft


def set_budget(task: Task, command: SetBudget, env: Env) -> Draft:
    if task.head.status != "failed":
        _require_unfinished(task, "given a budget")
    draft = Draft(task, "budget_changed", command, env)
    draft.event.budget = command.budget
    return draft


def delete(task: Task, command: Delete, env: Env) -> Draft:
    if task.head.status in ("running", "waiting"):
        raise Conflict(f"Task {command.task!r} is {task.head.status}. Cancel it before you delete it.")
    draft = Draft(task, "task_deleted", command, env)
    draft.event.status = "deleted"
    return draft


def _create(task: Task, type: EventType, command: Submit | Fork, env: Env) -> Draft | None:
    if task.head.status == "deleted":
        raise Conflict(f"Task {command.task!r} was deleted, and an id is never used twice. Choose another id.", "id")
    if task.head.seq and task.head.request != command.request:
        raise Conflict(f"Task {command.task!r} exists, and was submitted with another body. Choose another id.", "id")
    if task.head.seq:
        return None
    draft = Draft(task, type, command, env)
    draft.event.request, draft.event.traceparent = command.request, command.traceparent
    return draft


def _restart(draft: Draft, step: Step) -> None:
    if step.join:
        # A deadline that had passed on arrival gave no time at all, and would fail every retry.
        wake_at = draft.now + step.join.timeout if step.join.timeout else None
        draft.change(step, state="joining", wake_at=wake_at, note="")
    else:
        draft.requeue(step, attempt=1, deaths=0, trail=Trail(since=draft.event.seq), note="")


def _take_in(draft: Draft, step: Step, value: Raw) -> None:
    draft.event.step, draft.event.value = step.number, value
    draft.close(step)
    flow.run(flow.deliver(draft, value, flow.place_of(step, Trail(since=draft.event.seq))))


def _require_unfinished(task: Task, done: str) -> None:
    if task.head.status not in ("running", "waiting"):
        remedy = "Retry it first" if task.head.status == "failed" else "Submit or fork a new task"
        raise Conflict(f"Task {task.head.id!r} is {task.head.status}, so it cannot be {done}. {remedy}.")
