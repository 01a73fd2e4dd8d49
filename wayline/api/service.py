"""What the routes share."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from fastapi import Query, Request
from msgspec.structs import replace

from wayline.core.commands import Command
from wayline.core.errors import no_task
from wayline.core.task import Task
from wayline.core.views import TaskView
from wayline.core.where import Waits, view
from wayline.db import reads
from wayline.engine import locks
from wayline.engine.engine import Engine
from wayline.engine.watch import Watch, Watcher

Wait = Annotated[float, Query(ge=0, le=300, description="Seconds to wait for the task to stop running")]


@dataclass(frozen=True)
class Service:
    engine: Engine
    watcher: Watcher
    discreet: bool = False
    """The caller's key is limited, so a task is shown without naming another's id or error."""

    def view(self, task: Task, now: float, waits: Waits | None = None) -> TaskView:
        fleet = self.engine.registry.fleet
        if self.discreet and self.engine.registry.breakers:
            fleet = {name: replace(each, outage=each.outage and "repeated failures") for name, each in fleet.items()}
        return view(task, now, fleet, waits)

    async def waits(self, tasks: Sequence[Task]) -> Waits:
        return await locks.waits(self.engine, tasks, name_holders=not self.discreet)

    async def read(self, ids: list[str], *, state: bool = True) -> dict[str, TaskView]:
        """Raises `NotFound` unless all exist."""
        now, tasks = await reads.tasks(self.engine.db, ids, state=state) if ids else (0.0, [])
        waits = await self.waits(tasks)
        views = {task.head.id: self.view(task, now, waits) for task in tasks}
        for id in ids:
            if id not in views:
                # It may exist all the same, if the database is waiting for a replay.
                await self.engine.guard.before_settling()
                raise no_task(id)
        return views

    async def wait(self, watch: Watch, seconds: float) -> dict[str, TaskView]:
        """The watched tasks once all have stopped running, or as they are after `seconds`."""
        deadline = time.monotonic() + seconds
        views = {}
        while (watch.waiting or watch.stopped) and not self.watcher.closing and time.monotonic() < deadline:
            for task in await watch.take(deadline - time.monotonic()):
                views[task.head.id] = self.view(task, watch.now)
        return views | await self.read([*watch.waiting, *(task.head.id for task in watch.stopped)])

    async def act(self, command: Command, *, state: bool = True) -> TaskView:
        await self.engine.execute(command)
        return (await self.read([command.task], state=state))[command.task]


def service(request: Request) -> Service:
    state = request.scope["state"]
    found: Service = state["service"]
    return (
        Service(found.engine, found.watcher, discreet=True) if "holder" in state and state["holder"].agents else found
    )


def caller(request: Request) -> str:
    """The name of the API key that the request came with, if any."""
    return str(request.scope["state"].get("caller", ""))
