"""The kit's tasks: whole, in memory, and changed only by the core."""

import time
from collections.abc import Callable

import msgspec

from wayline.core.commands import Command, Env
from wayline.core.decide import CREATING
from wayline.core.errors import no_task
from wayline.core.events import Event
from wayline.core.history import advance
from wayline.core.state import Head, Step
from wayline.core.task import Task
from wayline.core.values import encode
from wayline.core.views import TaskView
from wayline.core.where import Waits, view
from wayline.testing.cast import Cast

Key = tuple[str, int]
"""A task and one of its steps."""


class Store:
    def __init__(self, elapsed: Callable[[], float], cast: Cast) -> None:
        self.tasks: dict[str, Task] = {}
        self.bodies: dict[str, list[bytes]] = {}
        self.listeners: list[Callable[[Task, Event], None]] = []
        self._elapsed = elapsed
        self._cast = cast
        self._start = float(int(time.time()))

    @property
    def now(self) -> float:
        return self._start + self._elapsed()

    def task(self, id: str) -> Task:
        if id not in self.tasks or self.tasks[id].head.status == "deleted":
            raise no_task(id)
        return self.tasks[id]

    def step(self, key: Key) -> Step:
        step = self.tasks[key[0]].step(key[1])
        assert step is not None
        return step

    def execute(self, command: Command, *, not_before: float = 0.0) -> None:
        id = command.task
        task = self.tasks.get(id) or (Task(Head(id)) if isinstance(command, CREATING) else self.task(id))
        if made := advance(task, command, Env(max(self.now, not_before), self._cast.routing)):
            self.tasks[id] = task
            self.bodies.setdefault(id, []).append(made[1])
            for listener in self.listeners:
                listener(task, made[0])

    def view(self, id: str, waits: Waits) -> TaskView:
        """Through JSON, so that it holds just what a client would get."""
        return msgspec.json.decode(encode(view(self.task(id), self.now, self._cast.fleet, waits)), type=TaskView)
