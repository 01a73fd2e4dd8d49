"""An event in the making: a view of the task with the changes so far, which leaves the task itself untouched."""

from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from wayline.core.commands import Command, Env
from wayline.core.entries import Entry, Key, Queued, call_group
from wayline.core.events import FORMAT, Event, EventType
from wayline.core.limits import Limits
from wayline.core.state import Fault, Step
from wayline.core.task import Task
from wayline.core.values import NOTHING

_UNLIMITED = Limits(chain=2**62, steps=2**62, window=2**62)


class Draft:
    __slots__ = (
        "below",
        "books",
        "entries",
        "env",
        "event",
        "fault",
        "joins",
        "last",
        "limits",
        "now",
        "steps",
        "task",
    )

    def __init__(self, task: Task, type: EventType, command: Command, env: Env) -> None:
        head = task.head
        self.task = task
        self.env = env
        self.now = max(env.now, head.updated_at)
        self.event = Event(FORMAT, head.id, head.seq + 1, type, self.now, head.hash, command.by, head.traceparent)
        self.books = head.books
        self.last = head.steps
        self.joins = head.joins
        self.limits = _UNLIMITED
        self.fault: Fault | None = None
        self.steps: dict[int, Step | None] = {}
        self.below: dict[int, list[int]] = {}
        self.entries: dict[str, dict[str, Entry | None]] = {}

    def book(self, **changes: Any) -> None:
        self.books = replace(self.books, **changes)

    def step(self, number: int) -> Step | None:
        return self.steps[number] if number in self.steps else self.task.step(number)

    def is_new(self, number: int) -> bool:
        return number > self.task.head.steps or -number > self.task.head.joins

    def is_running(self, step: Step) -> bool:
        before = self.task.steps.get(step.number)
        return step.number in self.task.leases and before is not None and before.run == step.run

    def children(self, join: int) -> list[Step]:
        numbers = [*(() if self.is_new(join) else sorted(self.task.children(join))), *self.below.get(join, ())]
        return [step for step in map(self.step, numbers) if step and not step.dropped]

    def open_steps(self) -> list[Step]:
        before = self.task.open_steps() if self.task.head.books.open else ()
        steps = {**{step.number: step for step in before}, **self.steps}
        return [step for _, step in sorted(steps.items()) if step]

    def open(self, step: Step) -> Step:
        self.steps[step.number] = step
        if step.parent:
            self.below.setdefault(step.parent, []).append(step.number)
        return step

    def change(self, step: Step, **changes: Any) -> Step:
        self.steps[step.number] = changed = replace(step, **changes)
        return changed

    def requeue(self, step: Step, delay: float = 0.0, **changes: Any) -> Step:
        """End the step's run, and with it any lease, and let it run again."""
        ready_at = self.now + delay
        fresh = {
            "state": "delayed" if delay else "queued",
            "ready_at": ready_at,
            "wake_at": ready_at if delay else None,
        }
        return self.change(step, **{**fresh, "run": step.run + 1, "spent": None, **changes})

    def close(self, step: Step) -> None:
        self.steps[step.number] = None
        if step.calls:
            self.remove_group(call_group(step.number))

    def entry(self, key: Key) -> Entry | None:
        rows = self.entries.get(key[0], {})
        return rows[key[1]] if key[1] in rows else self.task.entry(key)

    def put(self, entry: Entry) -> None:
        group, name = entry.key
        self.entries.setdefault(group, {})[name] = entry

    def remove(self, key: Key) -> None:
        self.entries.setdefault(key[0], {})[key[1]] = None

    def remove_group(self, group: str, *, stored: bool = True) -> list[Entry]:
        """Remove a group's entries and return them. With `stored` false, only this event can have made any."""
        before = {entry.key[1]: entry for entry in self.task.group(group)} if stored else {}
        rows = {**before, **self.entries.get(group, {})}
        self.entries[group] = dict.fromkeys(before)
        return [entry for entry in rows.values() if entry]

    def push(self, queue: str, value: Raw) -> None:
        first, end = self.books.queues.get(queue, (0, 0))
        self.put(Queued(queue, end, value))
        self.book(queues={**self.books.queues, queue: (first, end + 1)})

    def pop(self, queue: str) -> Raw:
        """Take the oldest value of a queue, or NOTHING."""
        first, end = self.books.queues.get(queue, (0, 0))
        if first == end:
            return NOTHING
        entry = self.entry((queue, str(first)))
        assert entry is not None
        self.remove(entry.key)
        self.book(queues={**self.books.queues, queue: (first + 1, end)})
        return entry.value

    def pop_step(self, queue: str, state: str) -> Step | None:
        """Take the oldest step of a queue that is still in `state`. Closed ones are dropped here, not when closed."""
        while number := self.pop(queue):
            step = self.step(int(bytes(number)))
            if step and step.state == state:
                return step
        return None

    def push_step(self, queue: str, step: Step) -> None:
        self.push(queue, Raw(b"%d" % step.number))
