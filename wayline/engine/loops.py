"""Background work that outlives any outage, and says so once."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from wayline.core.errors import Unavailable, WaylineError
from wayline.db.database import Contended

T = TypeVar("T")
_log = logging.getLogger("wayline")
_PAUSE = 0.25


class Trouble:
    """Logs when some repeated work starts to fail and when it works again, not each time."""

    def __init__(self, work: str) -> None:
        self.work = work
        self.error: Exception | None = None

    async def failed(self, error: Exception) -> None:
        """Note a failure, and pause before the next try."""
        if isinstance(error, Contended):
            await asyncio.sleep(0.01)
            return
        if type(error) is not type(self.error):
            _log.warning(
                "%s is held up. %s", self.work, error, exc_info=None if isinstance(error, WaylineError) else error
            )
        self.error = error
        await asyncio.sleep(_PAUSE)

    def passed(self) -> None:
        if self.error:
            _log.info("%s goes on.", self.work)
            self.error = None

    async def outlast(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Try until the servers are back."""
        while True:
            try:
                result = await attempt()
            except Unavailable as error:
                await self.failed(error)
            else:
                self.passed()
                return result


async def repeat(trouble: Trouble, work: Callable[[], Awaitable[object]], seconds: float = 0.0) -> None:
    """Do `work` for ever, with a pause after each time."""
    while True:
        try:
            await work()
        except Exception as error:
            await trouble.failed(error)
        else:
            trouble.passed()
            if seconds:
                await asyncio.sleep(seconds)


async def wait(event: asyncio.Event, seconds: float) -> bool:
    """Wait for an event, but not for longer than `seconds`."""
    if not event.is_set():
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()
    return event.is_set()


async def stop(*tasks: asyncio.Task[object]) -> None:
    """Cancel until they end: a cancel that meets a failing connection comes out as that failure, and is outlived."""
    pending = set(tasks)
    while pending:
        for task in pending:
            task.cancel()
        _, pending = await asyncio.wait(pending, timeout=0.5)
