"""`ctx.lock`: `async with` in an `async def` agent, and `with` in a `def` agent."""

import asyncio
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from wayline.agents.limit import check_name
from wayline.core.errors import Invalid, shorten

if TYPE_CHECKING:
    from wayline.agents.context import Context

_around: ContextVar[tuple["Lock", ...]] = ContextVar("wayline_locks", default=())


class Lock:
    def __init__(self, ctx: "Context", name: str) -> None:
        self._ctx = ctx
        self._name = check_name(name, "A lock's name")
        self._hold: AbstractAsyncContextManager[int] | None = None

    async def __aenter__(self) -> int:
        self._note()
        return await self._take()

    async def __aexit__(self, *_: object) -> None:
        hold, self._hold = self._hold, None
        if hold:
            await hold.__aexit__(None, None, None)

    def __enter__(self) -> int:
        if asyncio._get_running_loop():
            raise Invalid("`with ctx.lock` would block the event loop. In an `async def` agent, use `async with`.")
        self._note()
        return self._ctx.run(self._take())

    def __exit__(self, *_: object) -> None:
        self._ctx.run(self.__aexit__())

    def _note(self) -> None:
        held = [lock for lock in _around.get() if lock._hold]
        if any(lock._name == self._name for lock in held):
            raise Invalid(
                f"This step holds lock {shorten(self._name, 80)!r} already, and would wait for itself. Take it once."
            )
        _around.set((*held, self))

    async def _take(self) -> int:
        ctx = self._ctx
        if ctx.stopping:
            raise asyncio.CancelledError
        hold = ctx._host.lock(ctx._claim, self._name)
        fence = await hold.__aenter__()
        self._hold = hold
        return fence
