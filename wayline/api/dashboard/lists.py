"""The lists: tasks, questions and failures. A key that is limited to certain agents sees only their tasks."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response

from wayline.api import access
from wayline.api.access import needs
from wayline.api.dashboard.cutting import Cutter
from wayline.api.service import service
from wayline.api.tasks import Name, cursor_at, position
from wayline.api.wire import reply
from wayline.core.errors import shorten
from wayline.core.views import TaskView
from wayline.db import glances, reads

router = APIRouter()
_PAGE = 50
_QUESTIONS = 20
_FAILURES = 500
_VARYING = re.compile(r"\b[0-9a-f-]{8,}\b|\d+")
"""Numbers and ids, which differ between failures that have one cause."""


def headline(task: TaskView) -> dict[str, Any]:
    names = ("id", "agent", "status", "where", "created_at", "updated_at", "usage", "summary", "trace_id")
    return {name: getattr(task, name) for name in names}


@router.get("/counts")
@needs("read", limited=True)
async def counts(request: Request) -> Response:
    found = await glances.counts(service(request).engine.db, access.limit(request))
    return reply({**found, "most": glances.MOST_COUNTED})


@router.get("/agents")
@needs("read", limited=True)
async def agents(request: Request) -> Response:
    """The agents to which the caller may submit, each with its schema as text."""
    registry, allowed = service(request).engine.registry, access.limit(request)
    await registry.refresh()
    specs = (spec for name, spec in sorted(registry.agents.items()) if allowed is None or name in allowed)
    return reply([{"name": s.name, "description": s.description, "schema": bytes(s.schema).decode()} for s in specs])


@router.get("/tasks")
@needs("read", limited=True)
async def tasks(
    request: Request,
    status: Literal["running", "waiting", "completed", "failed", "cancelled"] | None = None,
    agent: Name = None,
    search: Name = None,
    last: Annotated[int | None, Query(ge=1, le=10**9)] = None,
    cursor: str | None = None,
) -> Response:
    api = service(request)
    ids = await glances.matching(api.engine.db, search, 1000) if search else None
    since = datetime.now(UTC) - timedelta(seconds=last) if last else None
    which = reads.Filter(status, agent, since=since, agents=access.limit(request), ids=ids)
    (now, found), following = await reads.newest(api.engine.db, which, _PAGE, position(cursor) if cursor else None)
    if search and ids and search in ids and not cursor and all(task.head.id != search for task in found):
        # The task with that very id may be older than a page of those whose ids start with it.
        which = reads.Filter(status, agent, since=since, agents=which.agents, ids=(search,))
        found += (await reads.newest(api.engine.db, which, 1))[0].tasks
    found.sort(key=lambda task: task.head.id != search)
    waits = await api.waits(found)
    rows = [headline(api.view(task, now, waits)) for task in found]
    return reply({"now": now, "tasks": rows, "next": cursor_at(following)})


@router.get("/questions")
@needs("read", limited=True)
async def questions(request: Request, skip: Annotated[int, Query(ge=0, le=10**9)] = 0) -> Response:
    cutter = Cutter(request)
    found = await glances.questions(service(request).engine.db, access.limit(request), skip, _QUESTIONS + 1)
    shown = [
        {
            "task": task,
            "agent": agent,
            "step": step.number,
            "since": step.ready_at,
            "question": cutter.show(step.payload.input),
            "schema": bytes(step.payload.schema).decode(),
        }
        for task, agent, step in found[:_QUESTIONS]
        if step.payload
    ]
    return cutter.reply({"questions": shown, "next": skip + _QUESTIONS if len(found) > _QUESTIONS else None})


@router.get("/failures")
@needs("read", limited=True)
async def failures(request: Request) -> Response:
    """The newest failed tasks, grouped by the agent, the type and the wording of their error."""
    which = reads.Filter("failed", agents=access.limit(request))
    (_, found), following = await reads.newest(service(request).engine.db, which, _FAILURES)
    causes: dict[tuple[str, str, str], dict[str, Any]] = {}
    for head in sorted((task.head for task in found), key=lambda head: -head.updated_at):
        if error := head.error:
            message = shorten(error.message, 500)
            newest = {"agent": error.agent, "kind": error.kind, "type": error.type, "message": message}
            key = error.agent, error.type, _VARYING.sub("#", message)
            causes.setdefault(key, {**newest, "at": head.updated_at, "tasks": []})["tasks"].append(head.id)
    ranked = sorted(causes.values(), key=lambda cause: -len(cause["tasks"]))
    return reply({"causes": ranked, "tasks": len(found), "more": following is not None})
