"""The route that Prometheus scrapes."""

from fastapi import APIRouter, Request, Response

from wayline.api.service import service
from wayline.api.wire import documented
from wayline.telemetry.metrics import MEDIA_TYPE, page

router = APIRouter(tags=["health"])


@router.get("/metrics", **documented(replies={200: None}, also={"text/plain": str}))
async def metrics(request: Request) -> Response:
    """What this process has counted, and the gauges of the whole namespace, in Prometheus's text format."""
    gauges = await request.scope["state"]["gauges"].read()
    return Response(page(service(request).engine.tally, gauges), media_type=MEDIA_TYPE)
