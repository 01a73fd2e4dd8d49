"""HTTP for the clients: requests that are tried again where that is safe, and problem documents as exceptions."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from wayline.address import api_address
from wayline.core.errors import (
    Conflict,
    Forbidden,
    Invalid,
    NotFound,
    Refused,
    TooLarge,
    Unauthorized,
    Unavailable,
    WaylineError,
)
from wayline.core.values import encode

_REFUSALS: dict[int, type[Refused]] = {
    kind.status: kind for kind in (Unauthorized, Forbidden, NotFound, Conflict, TooLarge, Invalid)
}
_BROKEN = (aiohttp.ClientError, TimeoutError)


class _Problem(msgspec.Struct):
    detail: str
    field: str | None = None


class Patience:
    """Paces the tries of one call, and gives up when the API has been away for too long."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._since: float | None = None

    def reset(self) -> None:
        self._since = None

    async def pause(self, error: Unavailable) -> None:
        self._since = self._since or time.monotonic()
        away = time.monotonic() - self._since
        if away >= self._seconds:
            raise error
        await asyncio.sleep(min(0.05 + away / 4, 1.0))


def closed() -> WaylineError:
    return WaylineError("This client is closed. Make a new one, or keep its calls inside its `with` block.")


class NotSent(Unavailable):
    """The API never got the request, so even one that is not safe to repeat can be sent again."""


class Transport:
    def __init__(self, url: str | None, api_key: str | None, patience: float) -> None:
        self.url, key = api_address(url, api_key)
        self.patience = patience
        self._headers = {"Content-Type": "application/json", **({"Authorization": f"Bearer {key}"} if key else {})}
        self._session: aiohttp.ClientSession | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closed = False
        try:
            self._base = URL(self.url)
        except ValueError as error:
            raise Invalid(f"The API's URL cannot be read: {error}. Correct WAYLINE_URL.") from None

    async def close(self) -> None:
        session, self._session, self._closed = self._session, None, True
        if session:
            await session.close()

    async def call(
        self, method: str, *path: str | int, body: Any = None, query: Mapping[str, Any] = {}, repeatable: bool = True
    ) -> bytes:
        patience = Patience(self.patience)
        while True:
            try:
                async with self.open(method, *path, body=body, query=query) as response:
                    return await response.read()
            except Unavailable as error:
                if not repeatable and not isinstance(error, NotSent):
                    raise
                await patience.pause(error)

    @asynccontextmanager
    async def open(
        self, method: str, *path: str | int, body: Any = None, query: Mapping[str, Any] = {}, accept: str = "*/*"
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """One try, which gives a successful response or raises."""
        if self._closed:
            raise closed()
        if self._session is None:
            self._loop = asyncio.get_running_loop()
            timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=90)
            connector = aiohttp.TCPConnector(limit=0)
            jar = aiohttp.DummyCookieJar()
            self._session = aiohttp.ClientSession(connector=connector, timeout=timeout, cookie_jar=jar)
        elif self._loop is not asyncio.get_running_loop():
            raise WaylineError("This AsyncClient belongs to another event loop. Make one for each loop, or use Client.")
        url = self._base.joinpath(*map(str, path)).with_query({k: str(v) for k, v in query.items() if v is not None})
        data = None if body is None else aiohttp.BytesPayload(memoryview(encode(body)))
        headers = {**self._headers, "Accept": accept}
        try:
            async with self._session.request(
                method, url, data=data, headers=headers, allow_redirects=False
            ) as response:
                if response.status >= 300:
                    raise self._error(response.status, await response.read())
                yield response
        except _BROKEN as error:
            kind = NotSent if isinstance(error, aiohttp.ClientConnectorError) else Unavailable
            cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
            raise kind(
                f"The API at {self._base} cannot be reached: {cause}. "
                "Start it with `wayline dev` or `wayline api`, or set WAYLINE_URL."
            ) from None

    def _error(self, status: int, body: bytes) -> WaylineError:
        try:
            problem = msgspec.json.decode(body, type=_Problem)
        except (msgspec.DecodeError, UnicodeDecodeError):
            problem = _Problem(f"{self._base} answered {status}, and not as Wayline. Check WAYLINE_URL.")
        if status in (429, 502, 503, 504):
            return Unavailable(problem.detail)
        if status >= 500:
            return WaylineError(problem.detail)
        refusal = _REFUSALS.get(status, Refused)(problem.detail, problem.field)
        refusal.status = status
        return refusal


async def lines(response: aiohttp.ClientResponse) -> AsyncIterator[list[bytes]]:
    """The whole lines of each chunk that arrives. Unlike aiohttp's own reader, it takes lines of any length."""
    started: list[bytes] = []
    async for chunk in response.content.iter_any():
        *whole, rest = chunk.split(b"\n")
        if whole:
            whole[0], started = b"".join([*started, whole[0]]), []
            yield whole
        started.append(rest)
