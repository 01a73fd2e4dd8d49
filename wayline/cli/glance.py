"""Reads a task without the client, whose HTTP library takes longer to import than all the rest of `wayline status`."""

from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec

from wayline.address import api_address
from wayline.cli import output
from wayline.core.limits import check_id
from wayline.core.views import EventList, TaskView

Events = list[dict[str, Any]]


def glance(id: str, *, with_events: bool) -> tuple[TaskView, Events]:
    """Only a first try over plain HTTP is made here. TLS, further tries and every error are the client's."""
    address, key = api_address(None, None)
    with suppress(OSError, HTTPException, ValueError, msgspec.DecodeError):
        url = urlsplit(address)
        if url.scheme == "http" and url.hostname and not url.username:
            with closing(HTTPConnection(url.hostname, url.port or 80, timeout=output.PATIENCE_SECONDS)) as connection:
                return _read(connection, f"{url.path}/tasks/{quote(check_id(id))}", key, with_events)
    with output.client() as api:
        return api.get(id), list(api.events(id)) if with_events else []


def _read(connection: HTTPConnection, path: str, key: str | None, with_events: bool) -> tuple[TaskView, Events]:
    def get(suffix: str) -> bytes:
        connection.request("GET", path + suffix, headers={"Authorization": f"Bearer {key}"} if key else {})
        response = connection.getresponse()
        if response.status != 200:
            raise HTTPException(response.status)
        return response.read()

    task, events = msgspec.json.decode(get(""), type=TaskView), Events()
    after = 0 if with_events else None
    while after is not None:
        page = msgspec.json.decode(get(f"/events?after={after}"), type=EventList)
        events += page.events
        after = page.next
    return task, events
