"""The dead-letter list: the tasks that a step has failed, with nothing to handle it."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from msgspec import Struct

from wayline.api import access
from wayline.api.access import needs
from wayline.api.service import service
from wayline.api.tasks import Name, cursor_at, position
from wayline.api.wire import documented, reply
from wayline.core.views import ErrorView
from wayline.db import reads

router = APIRouter(tags=["tasks"])


class DeadLetter(Struct):
    task: str
    agent: str
    """The agent that the task was submitted to. The one that failed is in `error`."""
    failed_at: datetime
    error: ErrorView


class DeadLetters(Struct):
    dead_letters: list[DeadLetter]
    next: str | None


@router.get("/dead-letters", **documented(replies={200: DeadLetters}))
@needs("read", limited=True)
async def list_dead_letters(
    request: Request, agent: Name = None, limit: Annotated[int, Query(ge=1, le=1000)] = 50, cursor: str | None = None
) -> Response:
    """Failed tasks and why they failed, the newest task first. One leaves when it is retried, cancelled or deleted."""
    api = service(request)
    which = reads.Filter("failed", agent, agents=access.limit(request))
    (now, tasks), following = await reads.newest(api.engine.db, which, limit, position(cursor) if cursor else None)
    views = [api.view(task, now) for task in tasks]
    letters = [DeadLetter(view.id, view.agent, view.updated_at, view.error) for view in views if view.error]
    return reply(DeadLetters(letters, cursor_at(following)))
