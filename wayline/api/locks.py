"""Routes for limits and locks."""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from msgspec import Meta, Struct

from wayline.api.access import needs
from wayline.api.service import caller, service
from wayline.api.wire import documented, read, reply
from wayline.core.lock_views import LockList, Party
from wayline.engine import locks

router = APIRouter(tags=["locks"])


class ReleaseBody(Struct, forbid_unknown_fields=True):
    name: str
    key: Annotated[str | None, Meta(description="For a keyed limit")] = None
    fence: Annotated[int | None, Meta(description="Release only the holders with this fencing number")] = None


class Released(Struct):
    released: list[Party]


@router.get("/locks", **documented(replies={200: LockList}))
@needs("read")
async def list_locks(request: Request) -> Response:
    """The locks and limits that are held or waited for, recent deadlocks, and the breakers that are not closed."""
    return reply(await locks.overview(service(request).engine.db))


@router.post("/locks/release", **documented(ReleaseBody, {200: Released}))
@needs("operate")
async def release_lock(request: Request) -> Response:
    """Take a lock or a limit's slots from their holders. Each loses its lease, and runs again."""
    body, engine = await read(request, ReleaseBody), service(request).engine
    return reply(Released(await locks.force_release(engine, body.name, body.key, body.fence, caller(request))))
