"""`apply`: a task after an event. It patches the task in place, so its cost is that of the event alone."""

from msgspec import Raw
from msgspec.structs import replace

from wayline.core.events import Event
from wayline.core.state import Head, Step
from wayline.core.task import Task
from wayline.core.values import NOTHING


def apply(task: Task, event: Event) -> Task:
    head = task.head
    if event.status == "deleted":
        # Only a tombstone stays, so that the id is never used again and the log never holds two histories for it.
        task.head = Head(head.id, status="deleted", seq=event.seq, created_at=event.at, updated_at=event.at)
        task.result, task.steps, task.below, task.entries, task.leases = NOTHING, {}, {}, {}, {}
        return task
    if event.seq == 1:
        head.agent, head.request, head.created_at = event.agent, event.request, event.at
        head.traceparent, head.origin = event.traceparent, event.origin
        if event.numbered:
            head.steps, head.joins = event.numbered
    head.seq, head.updated_at = event.seq, event.at
    if event.started_at is not None and event.queued_at is not None:
        head.queued_seconds += event.started_at - event.queued_at
        head.running_seconds += max(event.at - event.started_at, 0.0)
    if event.usage:
        head.usage = head.usage.plus(event.usage)
    if event.budget:
        head.budget = event.budget
    if event.books:
        head.books = event.books
    if event.status:
        head.status = event.status
        head.error = (event.failure or event.error) if event.status == "failed" else None
        if event.status == "completed":
            task.result = event.result or event.value
    for number in event.closed:
        task.drop_step(number)
    for step in event.opened:
        task.put_step(with_input(step, event.value))
        if step.number > head.steps:
            head.steps = step.number
        elif -step.number > head.joins:
            head.joins = -step.number
    for step in event.changed:
        before = task.steps.get(step.number)
        if before and before.run != step.run:
            task.leases.pop(step.number, None)
        task.put_step(replace(step, payload=before.payload) if before else step)
    for key in event.removed:
        task.put_entry(key, None)
    for entry in event.entries:
        task.put_entry(entry.key, entry if entry.value else replace(entry, value=event.value))
    return task


def with_input(step: Step, value: Raw) -> Step:
    """An opened step with its input, which the event leaves out when it is the event's own value."""
    if step.agent and step.payload and not step.payload.input:
        return replace(step, payload=replace(step.payload, input=value))
    return step
