"""A task's history, as pages or as a live stream."""

from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import StreamingResponse
from msgspec import Raw

from wayline.api.access import needs
from wayline.api.service import service
from wayline.api.stream import stream
from wayline.api.wire import documented, reply
from wayline.core.errors import no_task
from wayline.core.events import read_label
from wayline.core.limits import check_id
from wayline.core.views import EventList
from wayline.db import reads

router = APIRouter(tags=["tasks"])
SSE = "text/event-stream"
_LARGEST = 2**62


@router.get("/tasks/{id}/events", **documented(replies={200: EventList}, also={SSE: str}))
@needs("read", limited=True)
async def list_events(
    request: Request,
    id: str,
    after: Annotated[int, Query(ge=0, le=_LARGEST, description="Start after this seq")] = 0,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    last_event_id: Annotated[int | None, Header(ge=0, le=_LARGEST)] = None,
) -> Response:
    """The task's events as they are on the log. Pass `next` as `after` for the next page.

    With `Accept: text/event-stream` it is a live stream, which resumes by `Last-Event-ID`. Its last message, once the
    task has completed, failed or been cancelled, is of the type `end`. It also carries what steps emit, as items
    of the type `chunk`, which have no `seq`.
    """
    api = service(request)
    if (progress := await reads.progress(api.engine.db, check_id(id))) is None:
        raise no_task(id)
    _, last = progress
    if SSE in request.headers.get("accept", ""):
        headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        return StreamingResponse(stream(api, id, last_event_id or after), media_type=SSE, headers=headers)
    bodies = await reads.events(api.engine.db, id, after, limit)
    reached = read_label(bodies[-1]).seq if bodies else last
    return reply({"events": list(map(Raw, bodies)), "next": reached if reached < last else None})
