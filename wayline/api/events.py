"""A task's history, as pages or as a live stream."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import StreamingResponse
from msgspec import Raw

from wayline.api.access import needs
from wayline.api.service import Service, service
from wayline.api.wire import documented, reply
from wayline.core.errors import WaylineError, no_task
from wayline.core.events import read_label
from wayline.core.limits import check_id
from wayline.core.views import EventList
from wayline.db import reads
from wayline.engine import loops
from wayline.engine.watch import POLL_SECONDS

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
    task has completed, failed or been cancelled, is of the type `end`.
    """
    api = service(request)
    _, last = await _progress(api, check_id(id))
    if SSE in request.headers.get("accept", ""):
        headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        return StreamingResponse(_stream(api, id, last_event_id or after), media_type=SSE, headers=headers)
    bodies = await reads.events(api.engine.db, id, after, limit)
    reached = read_label(bodies[-1]).seq if bodies else last
    return reply({"events": list(map(Raw, bodies)), "next": reached if reached < last else None})


async def _progress(api: Service, id: str) -> tuple[str, int]:
    if (found := await reads.progress(api.engine.db, id)) is None:
        raise no_task(id)
    return found


async def _stream(api: Service, id: str, after: int) -> AsyncIterator[bytes]:
    # A stream that is cut short has no `end`, so its reader comes back and gets the error as a status.
    with api.watcher.follow(id) as changed, suppress(WaylineError):
        while not api.watcher.closing:
            changed.clear()
            status, last = await _progress(api, id)
            while after < last and (bodies := await reads.events(api.engine.db, id, after)):
                seqs = [read_label(body).seq for body in bodies]
                yield b"".join(b"id: %d\ndata: %b\n\n" % pair for pair in zip(seqs, bodies, strict=True))
                after = seqs[-1]
            if status not in ("running", "waiting"):
                yield b'event: end\ndata: {"status":"%b"}\n\n' % status.encode()
                return
            if not await loops.wait(changed, 2 * POLL_SECONDS):
                yield b": still here\n\n"
