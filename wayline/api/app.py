"""The FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI

from wayline.api import (
    access,
    actions,
    dashboard,
    dead_letters,
    events,
    fleet,
    gate,
    health,
    locks,
    metrics,
    problems,
    routes,
    submit,
    tasks,
    wire,
)
from wayline.api.keyring import Keyring
from wayline.api.service import Service
from wayline.engine.gauges import Gauges


def create_app(service: Service, keyring: Keyring) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Any]]:
        yield {"service": service, "gauges": Gauges(service.engine)}

    app = FastAPI(
        title="Wayline",
        version=version("wayline"),
        summary="Submit tasks to pipelines of agents, and see where they are.",
        lifespan=lifespan,
        redoc_url=None,
        # A request can carry thousands of tasks, and its errors can quote them. Each task has a span of its own.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    for part in (submit, tasks, events, actions, access, fleet, routes, locks, dead_letters, health, metrics):
        app.include_router(part.router)
    dashboard.install(app)
    problems.install(app)
    wire.add_components(app)
    gate.install(app, keyring, service.engine.db)
    return app
