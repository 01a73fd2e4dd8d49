"""Routes that accept tasks."""

from datetime import datetime
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Request, Response
from msgspec import Meta, Raw, Struct

from wayline.api.access import limit, needs, require_agent
from wayline.api.service import Service, Wait, caller, service
from wayline.api.wire import documented, read, reply
from wayline.core.commands import Handoff, Submit
from wayline.core.errors import Invalid, Refused, TooLarge
from wayline.core.limits import BATCH_TASKS, SECONDS, check_id, check_traceparent
from wayline.core.state import Budget, Join
from wayline.core.values import digest, parse
from wayline.core.views import TaskList, TaskView
from wayline.engine.registry import Registry
from wayline.ids import new_id

router = APIRouter(tags=["tasks"])
canonical = msgspec.json.Encoder(order="deterministic").encode
Seconds = Annotated[float, Meta(ge=0, le=SECONDS)]
Brief = Annotated[bool, Query(description="Answer with only the `id` of each task")]


class Submission(Struct, forbid_unknown_fields=True, gc=False):
    agent: Annotated[
        str, Meta(description="An agent or a capability, with `@2` after it to fix the version of the input")
    ]
    input: Raw
    id: Annotated[str | int | None, Meta(description="Sending the same id and body again starts no second task")] = None
    delay: Annotated[Seconds, Meta(description="Seconds before the first step may start")] = 0.0
    deadline: Annotated[
        Seconds | Annotated[datetime, Meta(tz=True)] | None,
        Meta(description="When the task fails unless it has ended: seconds from now, or a time"),
    ] = None
    budget: Budget | None = None
    traceparent: Annotated[str | None, Meta(description="In place of the header, for one task of a batch")] = None


class Batch(Struct, forbid_unknown_fields=True):
    tasks: list[Submission]


@router.post("/tasks", **documented(Submission, {202: TaskView, 200: TaskView}))
@needs("submit", limited=True)
async def submit(request: Request, wait: Wait = 0) -> Response:
    """Start a task. It is committed in Postgres before the answer: 202, or 200 if this very task existed already."""
    [command] = await _checked(request, [await read(request, Submission)], "")
    views, created = await _accept(service(request), [command], wait)
    return reply(views[command.task], 202 if created else 200)


@router.post("/tasks/batch", **documented(Batch, {202: TaskList, 200: TaskList}))
@needs("submit", limited=True)
async def submit_batch(request: Request, wait: Wait = 0, brief: Brief = False) -> Response:
    """Start up to 10,000 tasks: all of them, or none."""
    commands = await _checked(request, await _batch(request), "tasks[{}].")
    views, created = await _accept(service(request), commands, wait, show=not brief)
    tasks = [{"id": command.task} if brief else views[command.task] for command in commands]
    return reply({"tasks": tasks, "next": None}, 202 if created else 200)


@router.post("/tasks/check", **documented(Batch, {204: None}))
@needs("submit", limited=True)
async def check_batch(request: Request) -> Response:
    """Check the agents, the inputs and the form of the ids in a batch, and store nothing."""
    api, bodies = service(request), await _batch(request)
    await api.engine.registry.refresh()
    _commands(request, api, bodies, "tasks[{}].")
    return Response(status_code=204)


async def _batch(request: Request) -> list[Submission]:
    batch = await read(request, Batch)
    if len(batch.tasks) > BATCH_TASKS:
        raise TooLarge(f"The batch has {len(batch.tasks):,} tasks. Send at most {BATCH_TASKS:,} at once.", "tasks")
    return batch.tasks


def traceparent(request: Request, given: str | None = None) -> str:
    return check_traceparent(given or request.headers.get("traceparent", ""))


async def _checked(request: Request, bodies: list[Submission], place: str) -> list[Submit]:
    api = service(request)
    try:
        return _commands(request, api, bodies, place)
    except Invalid:
        # A worker may have published the agent, or a new schema for it, a moment ago.
        await api.engine.guard.before_settling()
        await api.engine.registry.refresh()
        return _commands(request, api, bodies, place)


async def _accept(
    api: Service, commands: list[Submit], wait: float, show: bool = True
) -> tuple[dict[str, TaskView], bool]:
    """The tasks, and whether any is new."""
    views: dict[str, TaskView] = {}
    if not commands:
        return views, False
    with api.watcher.watch(command.task for command in commands if wait) as watch:
        receipts = await api.engine.settler.submit(commands)
        repeated = [each.task.head.id for each in receipts if each.event is None]
        if wait:
            api.watcher.check(repeated)
            views = await api.wait(watch, wait)
        elif show:
            views = {each.task.head.id: api.view(each.task, each.event.at) for each in receipts if each.event}
            views |= await api.read(repeated)
    return views, len(repeated) < len(commands)


def _commands(request: Request, api: Service, bodies: list[Submission], place: str) -> list[Submit]:
    by, inherited, limited = caller(request), traceparent(request), limit(request)
    commands = []
    for index, body in enumerate(bodies):
        try:
            if limited:
                require_agent(request, body.agent.partition("@")[0])
            command = _command(body, api.engine.registry)
        except Refused as refusal:
            if not place:
                raise
            prefix = place.format(index)
            raise type(refusal)(f"{prefix[:-1]}: {refusal}", f"{prefix}{refusal.field}") from None
        command.by, command.traceparent = by, traceparent(request, body.traceparent) if body.traceparent else inherited
        commands.append(command)
    return commands


def _command(body: Submission, registry: Registry) -> Submit:
    id = new_id() if body.id is None else check_id(body.id)
    data, value = parse(body.input, "input")
    join = Join(timeout=body.deadline) if isinstance(body.deadline, float) else None
    return Submit(
        Handoff(registry.address(body.agent, value, id), data, body.delay, join=join),
        digest(canonical([body.agent, value, body.delay, body.deadline, body.budget])),
        body.deadline.timestamp() if isinstance(body.deadline, datetime) else None,
        body.budget,
        task=id,
    )
