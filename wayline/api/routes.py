"""Showing, applying and comparing the routes between agents."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from msgspec import Meta, Struct

from wayline.api.service import caller, service
from wayline.api.tasks import Name
from wayline.api.wire import documented, read, reply
from wayline.core.fleet_views import ComparisonList, RoutesView
from wayline.core.limits import ROUTES_LENGTH, SECONDS
from wayline.engine import rollout

router = APIRouter(tags=["fleet"])


class RoutesFile(Struct, forbid_unknown_fields=True):
    text: Annotated[str, Meta(max_length=ROUTES_LENGTH, description="The YAML of a routes file")]


@router.get("/routes", **documented(replies={200: RoutesView}))
async def get_routes(request: Request) -> Response:
    """Every route and capability with its targets, and the file that is in force."""
    engine = service(request).engine
    return reply(await rollout.show(engine.db, engine.registry))


@router.put("/routes", **documented(RoutesFile, {200: RoutesView}))
async def apply_routes(request: Request, dry_run: bool = False) -> Response:
    """Replace every route. A wrong file is refused whole, with its line, and the old routes stay."""
    engine, body = service(request).engine, await read(request, RoutesFile)
    return reply(await rollout.apply(engine.db, engine.registry, body.text, caller(request), dry_run=dry_run))


@router.get("/routes/compare", **documented(replies={200: ComparisonList}))
async def compare_routes(
    request: Request,
    route: Name = None,
    last: Annotated[
        float, Query(gt=0, le=SECONDS, description="Count only the trials of these last seconds")
    ] = SECONDS,
    samples: Annotated[int, Query(ge=0, le=100)] = 3,
) -> Response:
    """How each checked or shadowed candidate compares with the agents that did the real work."""
    return reply(ComparisonList(await rollout.compare(service(request).engine.db, route, last, samples)))
