"""Routes that show the agents and the workers."""

from fastapi import APIRouter, Request, Response

from wayline.api.service import service
from wayline.api.wire import documented, reply
from wayline.core.fleet_views import AgentList, WorkerList

router = APIRouter(tags=["fleet"])


@router.get("/agents", **documented(replies={200: AgentList}))
async def list_agents(request: Request) -> Response:
    """Every agent that a worker has published, with its contract, live workers, load, queue and lag."""
    return reply(AgentList(await service(request).engine.census.agents()))


@router.get("/workers", **documented(replies={200: WorkerList}))
async def list_workers(request: Request) -> Response:
    """The live workers. One that has been silent for a lease is no longer listed."""
    return reply(WorkerList(await service(request).engine.census.workers()))
