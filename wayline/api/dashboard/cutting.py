"""Users' values on their way to a page: as JSON text, so that no number is rounded, and cut short if large."""

from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from msgspec import Raw, Struct

from wayline.api.wire import reply
from wayline.core.errors import NotFound
from wayline.core.values import decode, digest, encode

SHOWN = 10_000


class Shown(Struct, gc=False):
    json: str
    bytes: int
    whole: str | None = None
    """Where to download it, if `json` is only its start."""


class Cutter:
    """Cuts the values of one reply. The same request with `whole=DIGEST` is answered with that value alone."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._wanted = request.query_params.get("whole")
        self._found: bytes | None = None

    def show(self, value: Raw) -> Shown | None:
        if not value:
            return None
        data = bytes(value)
        if len(data) <= SHOWN:
            return Shown(data.decode(), len(data))
        name = digest(data)
        if name == self._wanted:
            self._found = data
        start = encode(decode(data)[:SHOWN]) if data.startswith(b'"') else data[:SHOWN]
        query = urlencode({**self._request.query_params, "whole": name})
        return Shown(start.decode(errors="ignore"), len(data), f"{quote(self._request.scope['path'])}?{query}")

    def reply(self, document: Any) -> Response:
        if self._wanted is None:
            return reply(document)
        if self._found is None:
            raise NotFound("That value has changed since the page was drawn. Reload the page.", "whole")
        return reply(Raw(self._found))
