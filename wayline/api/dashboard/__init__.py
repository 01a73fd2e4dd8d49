"""The dashboard: static files that need no key, and under /ui/data what they show, which does.

Those routes are shaped for the pages and are no part of the public API. Actions go through the REST API.
"""

from fastapi import FastAPI

from wayline.api.dashboard import files, fleet, lists, task
from wayline.api.dashboard.histories import Histories


def install(app: FastAPI) -> None:
    app.state.histories = Histories()
    for part in (lists, task, fleet):
        app.include_router(part.router, prefix="/ui/data", include_in_schema=False)
    app.include_router(files.router, include_in_schema=False)
