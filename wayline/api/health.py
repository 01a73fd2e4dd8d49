"""Routes for load balancers and orchestrators."""

from fastapi import APIRouter, Request, Response
from msgspec import Struct

from wayline.api.access import public
from wayline.api.service import service
from wayline.api.wire import documented, reply
from wayline.db import outbox

router = APIRouter(tags=["health"])


class Health(Struct):
    status: str


class Readiness(Struct):
    status: str
    log_behind_seconds: float
    """How long the oldest event that is not yet on the log has waited."""


@router.get("/healthz", **documented(replies={200: Health}))
@public
async def healthz() -> Response:
    """The process is alive."""
    return reply(Health("ok"))


@router.get("/readyz", **documented(replies={200: Readiness}))
@public
async def readyz(request: Request) -> Response:
    """The process can accept tasks. That needs Postgres alone: a Kafka outage only slows them."""
    engine = service(request).engine
    await engine.guard.before_settling()
    return reply(Readiness("ok", await outbox.age(engine.db) or 0.0))
