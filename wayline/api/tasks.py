"""Routes that say where tasks are."""

import base64
import time
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from msgspec import Meta, Struct
from pydantic import AwareDatetime

from wayline.api import access
from wayline.api.access import needs
from wayline.api.service import Service, Wait, service
from wayline.api.wire import documented, read, reply
from wayline.core.errors import Invalid, WaylineError
from wayline.core.limits import BATCH_TASKS, check_id
from wayline.core.values import encode
from wayline.core.views import Missing, TaskList, TaskView
from wayline.db import reads

router = APIRouter(tags=["tasks"])
NDJSON = "application/x-ndjson"
_lines = msgspec.json.Encoder().encode_lines
Name = Annotated[str | None, Query(max_length=200, pattern=r"^[^\x00]*$")]


class Awaited(Struct, forbid_unknown_fields=True):
    ids: Annotated[list[str | int], Meta(max_length=BATCH_TASKS)]


@router.get("/tasks/{id}", **documented(replies={200: TaskView}))
@needs("read", limited=True)
async def get_task(request: Request, id: str, wait: Wait = 0) -> Response:
    """Where a task is, and why. With `wait`, the answer comes as soon as the task is no longer running."""
    api = service(request)
    with api.watcher.watch([check_id(id)] if wait else ()) as watch:
        views = await api.read([check_id(id)])
        if wait and views[id].status == "running":
            views = await api.wait(watch, wait)
    if not wait:
        views[id].forks = await reads.forks(api.engine.db, id)
    return reply(views[id])


@router.get("/tasks", **documented(replies={200: TaskList}))
@needs("read", limited=True)
async def list_tasks(
    request: Request,
    status: Literal["running", "waiting", "completed", "failed", "cancelled"] | None = None,
    agent: Name = None,
    trace_id: Name = None,
    origin: Name = None,
    since: AwareDatetime | None = None,
    until: AwareDatetime | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    cursor: str | None = None,
) -> Response:
    """Tasks, newest first, each with up to 20 open steps. `result` and `state` are empty: get the task for them."""
    api = service(request)
    which = reads.Filter(status, agent, trace_id, origin, since, until, agents=access.limit(request))
    (now, tasks), following = await reads.newest(api.engine.db, which, limit, position(cursor) if cursor else None)
    waits = await api.waits(tasks)
    page = [api.view(task, now, waits) for task in tasks]
    return reply(TaskList(page, cursor_at(following)))


@router.post("/tasks/wait", **documented(Awaited, {200: None}, {NDJSON: TaskView}))
@needs("read", limited=True)
async def wait_for_tasks(request: Request, wait: Wait = 30) -> Response:
    """Wait for many tasks on one connection: a line of JSON for each as it stops running, until all have or time is up.

    A task that does not exist gets the line `{"missing": id}`.
    """
    ids = {check_id(id, "ids") for id in (await read(request, Awaited)).ids}
    shown = await access.visible(request, ids)
    lines = _stopping(service(request), shown, ids - shown, time.monotonic() + wait)
    return StreamingResponse(lines, media_type=NDJSON)


async def _stopping(api: Service, ids: set[str], hidden: set[str], deadline: float) -> AsyncIterator[bytes]:
    with api.watcher.watch(ids) as watch:
        try:
            statuses = await reads.statuses(api.engine.db, ids)
        except WaylineError:
            # The status line has gone out, so the slow poll has to stand in for this reading.
            statuses = dict.fromkeys(ids, "running")
        api.watcher.check(id for id, status in statuses.items() if status != "running")
        if missing := (ids - statuses.keys()) | hidden:
            for id in missing:
                api.watcher.forget(watch, id)
            yield _lines(map(Missing, missing))
        while (watch.waiting or watch.stopped) and not api.watcher.closing and time.monotonic() < deadline:
            if stopped := await watch.take(deadline - time.monotonic()):
                yield _lines([api.view(task, watch.now) for task in stopped])


def cursor_at(following: tuple[datetime, str] | None) -> str | None:
    return base64.urlsafe_b64encode(encode(following)).decode() if following else None


def position(cursor: str) -> tuple[datetime, str]:
    try:
        moment, id = msgspec.json.decode(base64.urlsafe_b64decode(cursor), type=tuple[datetime, str])
        return moment, check_id(id, "cursor")
    except (ValueError, msgspec.DecodeError):
        raise Invalid("cursor is not one that this API gave. Pass the `next` of the page before.", "cursor") from None
