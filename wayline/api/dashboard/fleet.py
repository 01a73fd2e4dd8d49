"""The fleet's traffic and the routes' trials. Both reach across all tasks, so a limited key is refused."""

from fastapi import APIRouter, Request, Response
from msgspec import Raw

from wayline.api.dashboard.cutting import Cutter
from wayline.api.dashboard.traffic import traffic
from wayline.api.service import service
from wayline.api.wire import reply
from wayline.core.events import read_event
from wayline.core.timeline import timeline
from wayline.core.values import encode
from wayline.db import glances
from wayline.engine import rollout

router = APIRouter()
_SAMPLED_TASKS = 150
_COMPARED_SECONDS = 86_400


@router.get("/traffic")
async def recent_traffic(request: Request) -> Response:
    histories = await glances.recent_histories(service(request).engine.db, _SAMPLED_TASKS)
    timelines = [timeline(map(read_event, bodies)) for bodies in histories]
    return reply({"tasks": len(timelines), "traffic": traffic(made.steps for made in timelines)})


@router.get("/comparisons")
async def comparisons(request: Request) -> Response:
    found, cutter = await rollout.compare(service(request).engine.db, None, _COMPARED_SECONDS, 3), Cutter(request)
    for difference in (each for comparison in found for each in comparison.differences):
        for name in ("input", "real", "tried"):
            setattr(difference, name, cutter.show(Raw(encode(getattr(difference, name)))))
    return cutter.reply(found)
