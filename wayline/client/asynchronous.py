"""The client. A task's id is chosen before the first try, so a request that is tried again starts no second task."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import aclosing
from datetime import datetime
from itertools import repeat
from typing import TYPE_CHECKING, Any, Protocol, Self, TypedDict, Unpack

import msgspec
from msgspec import Raw

from wayline.client.combining import Submits, Waits, read_task, read_tasks
from wayline.client.events import event_pages
from wayline.client.transport import Transport
from wayline.core.errors import Invalid, nearest
from wayline.core.fleet_views import (
    AgentList,
    AgentView,
    Comparison,
    ComparisonList,
    RoutesView,
    WorkerList,
    WorkerView,
)
from wayline.core.limits import check_id, check_ids
from wayline.core.values import encode
from wayline.core.views import TaskList, TaskView
from wayline.encoding import to_json
from wayline.ids import current_traceparent, new_id

if TYPE_CHECKING:
    from wayline.core.lock_views import LockList, Party

Id = str | int
_SAME: Any = object()
_FILTERS = {"status", "agent", "trace_id", "origin", "since", "until"}


class Named(Protocol):
    """An agent, as an object."""

    address: str


class SubmitOptions(TypedDict, total=False):
    id: Id | None
    delay: float
    """Seconds before the first step may start."""
    deadline: float | datetime | None
    """When the task fails unless it has ended: seconds from now, or a time."""
    budget: Mapping[str, float] | None
    """`{"tokens": ..., "cost": ...}`, either or both."""
    traceparent: str | None


class AsyncClient:
    """`url` and `api_key` default to WAYLINE_URL and WAYLINE_API_KEY. Calls outlast an outage of `patience` seconds."""

    def __init__(self, url: str | None = None, *, api_key: str | None = None, patience: float = 30.0) -> None:
        self.transport = Transport(url, api_key, patience)
        self._submits = Submits(self.transport, read_task, lambda answer: read_tasks(answer).tasks)
        self._runs = Submits(self.transport, lambda _: None, lambda _: repeat(None), brief=True)
        self._waits = Waits(self.transport)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._submits.close()
        await self._runs.close()
        await self._waits.close()
        await self.transport.close()

    async def submit(self, agent: str | Named, input: Any, **options: Unpack[SubmitOptions]) -> TaskView:
        """Start a task. When this returns, the task is durable."""
        return await self._submits.add(_submission(agent, input, options))

    async def submit_many(self, tasks: Iterable[Mapping[str, Any]]) -> list[TaskView]:
        """Start up to 10,000 tasks, all or none. Each is a dict with `agent`, `input` and any option of `submit`."""
        return read_tasks(await self.transport.call("POST", "tasks", "batch", body=_batch(tasks))).tasks

    async def check_many(self, tasks: Iterable[Mapping[str, Any]]) -> None:
        """Raise what `submit_many` would for a wrong agent or input, and store nothing."""
        await self.transport.call("POST", "tasks", "check", body=_batch(tasks))

    async def run(self, agent: str | Named, input: Any, **options: Unpack[SubmitOptions]) -> TaskView:
        """`submit`, then `wait`."""
        options["id"] = id = _id_in(options)
        await self._runs.add(_submission(agent, input, options))
        return await self._waits.add(id)

    async def get(self, id: Id) -> TaskView:
        return read_task(await self.transport.call("GET", "tasks", check_id(id)))

    async def wait(self, id: Id, timeout: float | None = None) -> TaskView:
        """The task once it is no longer `running`: it has ended, or it waits for a person. May raise `TimeoutError`."""
        return await asyncio.wait_for(self._waits.add(check_id(id)), timeout)

    async def wait_many(self, ids: Iterable[Id], timeout: float | None = None) -> list[TaskView]:
        """`wait` for all of these, with few requests. The tasks come in the same order."""
        answers = list(map(self._waits.add, check_ids(ids)))
        try:
            return await asyncio.wait_for(asyncio.gather(*answers), timeout)
        finally:
            for answer in answers:
                answer.cancel()

    async def tasks(self, /, *, limit: int = 50, cursor: str | None = None, **which: str | datetime | None) -> TaskList:
        """A page of tasks, newest first, by `status`, `agent`, `trace_id`, `origin`, `since` or `until`."""
        for name in which.keys() - _FILTERS:
            raise Invalid(f"Tasks have no filter {name}=.{nearest(name, _FILTERS) or ' See /docs for the filters.'}")
        return read_tasks(await self.transport.call("GET", "tasks", query={**which, "limit": limit, "cursor": cursor}))

    async def events(self, id: Id, *, after: int = 0, follow: bool = False) -> AsyncGenerator[dict[str, Any]]:
        """The task's events after seq `after`. With `follow`, also those to come and its chunks, until it ends."""
        async with aclosing(event_pages(self.transport, check_id(id), after, follow)) as pages:
            async for page in pages:
                for item in page:
                    yield item

    async def answer(self, id: Id, step: int, answer: Any) -> TaskView:
        """Answer the question of an open step."""
        body = {"answer": to_json(answer, "answer")}
        return await self._act(id, "steps", step, "answer", body=body, repeatable=False)

    async def send(self, id: Id, body: Any, *, message_id: Id | None = None) -> TaskView:
        """Send a message for `receive`. A repeated `message_id` is one message. The task's `state` is left empty."""
        message = {"body": to_json(body, "body"), "id": new_id() if message_id is None else check_id(message_id)}
        return await self._act(id, "messages", body=message)

    async def cancel(self, id: Id) -> TaskView:
        return await self._act(id, "cancel")

    async def retry(self, id: Id) -> TaskView:
        """Resume a failed task where it failed."""
        return await self._act(id, "retry", repeatable=False)

    async def fork(self, id: Id, step: int, input: Any = _SAME, *, fork_id: Id | None = None) -> TaskView:
        """Start a new task from a step of this one, with the state that it had then and perhaps another input."""
        body: dict[str, Any] = {"step": step, "id": new_id() if fork_id is None else check_id(fork_id)}
        if traceparent := current_traceparent():
            body["traceparent"] = traceparent
        return await self._act(id, "fork", body=body if input is _SAME else {**body, "input": to_json(input, "input")})

    async def set_budget(self, id: Id, *, tokens: int | None = None, cost: float | None = None) -> TaskView:
        """Replace a task's budget. A limit that is left out is lifted."""
        body = {"tokens": tokens, "cost": cost}
        return read_task(await self.transport.call("PUT", "tasks", check_id(id), "budget", body=body))

    async def delete(self, id: Id) -> None:
        """Remove a finished task from the database."""
        await self.transport.call("DELETE", "tasks", check_id(id), repeatable=False)

    async def agents(self) -> list[AgentView]:
        """Every agent, with its contract, live workers, load, queue and lag."""
        return msgspec.json.decode(await self.transport.call("GET", "agents"), type=AgentList).agents

    async def workers(self) -> list[WorkerView]:
        return msgspec.json.decode(await self.transport.call("GET", "workers"), type=WorkerList).workers

    async def locks(self) -> "LockList":
        """Who holds and waits for each lock and limit, recent deadlocks, and the breakers that are not closed."""
        from wayline.core.lock_views import LockList

        return msgspec.json.decode(await self.transport.call("GET", "locks"), type=LockList)

    async def release(self, name: str, *, key: str | None = None, fence: int | None = None) -> "list[Party]":
        """Take a lock or a limit's slots from their holders, which run again. Returns those."""
        from wayline.core.lock_views import Party

        body = {"name": name, "key": key, "fence": fence}
        answer = await self.transport.call("POST", "locks", "release", body=to_json(body, "name"), repeatable=False)
        return msgspec.json.decode(answer, type=dict[str, list[Party]])["released"]

    async def routes(self) -> RoutesView:
        """Every route and capability with its targets, and the file that is in force."""
        return msgspec.json.decode(await self.transport.call("GET", "routes"), type=RoutesView)

    async def apply_routes(self, text: str, *, dry_run: bool = False) -> RoutesView:
        """Replace every route with those of this YAML. If it raises `Invalid`, the old routes stay."""
        answer = await self.transport.call("PUT", "routes", body={"text": text}, query={"dry_run": dry_run})
        return msgspec.json.decode(answer, type=RoutesView)

    async def compare_routes(
        self, route: str | None = None, *, last: float | None = None, samples: int = 3
    ) -> list[Comparison]:
        """How checked and shadowed candidates compare with the real agents, if given in the `last` seconds."""
        query = {"route": route, "last": last, "samples": samples}
        answer = await self.transport.call("GET", "routes", "compare", query=query)
        return msgspec.json.decode(answer, type=ComparisonList).comparisons

    async def _act(self, id: Id, *path: str | int, body: Any = None, repeatable: bool = True) -> TaskView:
        return read_task(
            await self.transport.call("POST", "tasks", check_id(id), *path, body=body, repeatable=repeatable)
        )


def _batch(tasks: Iterable[Mapping[str, Any]]) -> dict[str, list[Raw]]:
    bodies = []
    for index, task in enumerate(tasks):
        if not isinstance(task, Mapping) or "agent" not in task or "input" not in task:
            raise Invalid(f'tasks[{index}] is not a task. Give it as {{"agent": ..., "input": ...}}.')
        bodies.append(_submission(task["agent"], task["input"], task))
    return {"tasks": bodies}


def _id_in(options: Mapping[str, Any]) -> str:
    return new_id() if (id := options.get("id")) is None else check_id(id)


def _submission(agent: str | Named, input: Any, options: Mapping[str, Any]) -> Raw:
    address = getattr(agent, "address", agent)
    if not isinstance(address, str):
        raise Invalid(f"{agent!r} is not an agent. Put @app.agent on it, or give an agent's name.", "agent")
    body = {
        **options,
        "agent": address,
        "input": to_json(input, "input"),
        "id": _id_in(options),
    }
    if "traceparent" not in body and (traceparent := current_traceparent()):
        body["traceparent"] = traceparent
    return Raw(encode(body))
