"""One process's connection to the two stores, with the work that every process shares."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from wayline.core.claim import Trigger
from wayline.core.commands import Command
from wayline.core.errors import Unavailable
from wayline.core.events import Event, stops
from wayline.db import sealing
from wayline.db.database import Database
from wayline.engine import loops
from wayline.engine.census import Census
from wayline.engine.deciding import Receipt
from wayline.engine.drain import Drain
from wayline.engine.guard import Guard
from wayline.engine.registry import Registry
from wayline.engine.settle import Settler
from wayline.engine.sweep import Sweep
from wayline.eventlog.cluster import Cluster
from wayline.eventlog.sender import Sender
from wayline.eventlog.writer import LogWriter
from wayline.settings import Settings
from wayline.telemetry import tracing
from wayline.telemetry.tally import Tally


class Engine:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.db = Database(settings)
        self.cluster = Cluster(settings)
        self.registry = Registry(self.db)
        self.census = Census(self.db, self.cluster, self.registry)
        self.tally = Tally()
        self.guard = Guard(self.db, self.cluster)
        self.settler = Settler(self.db, self.guard, self._committed, lambda: self.registry.routing)
        self._writer = LogWriter(self.cluster)
        self._sender = Sender(self.cluster)
        self.drain = Drain(self.db, self._writer, self.guard, self._sender.notify)

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Engine"]:
        """Connect to both stores, or raise a `WaylineError` that says which is wrong, and work until the block ends."""
        async with AsyncExitStack() as stack:
            self.settler.spans = await stack.enter_async_context(tracing.exporting(private=self.db.cipher.encrypts))
            await self.db.open()
            stack.push_async_callback(self.db.close)
            await self.guard.start()
            await self._writer.connect()
            stack.push_async_callback(self._writer.close)
            await asyncio.to_thread(self._sender.connect)
            stack.push_async_callback(asyncio.to_thread, self._sender.close)
            if self.guard.may_settle:
                # A database that awaits its replay must learn its keys from the log, not from this process.
                await sealing.join(self.db)
            await self.registry.refresh()
            stack.push_async_callback(self._last_drain)
            sweep = Sweep(self.db, self.settler, self.drain, self.registry, self.settings.lease_seconds)
            work = [self.settler.run(), self.drain.run(), sweep.run(), self.guard.run(), self._serve_sender()]
            stack.push_async_callback(loops.stop, *map(asyncio.create_task, work))
            yield self

    async def execute(self, command: Command) -> Receipt:
        """Return once the command is durable. Raises `Refused` or `Unavailable`."""
        [receipt] = await self.settler.submit([command])
        return receipt

    async def _committed(self, events: list[Event], triggers: list[Trigger]) -> None:
        """Hints need no order and may be lost, so they go out at once and do not wait for the drain's lock."""
        stopped = [event.task for event in events if stops(event.status)]
        if events:
            self.tally.count(events)
            self.drain.request()
        if triggers:
            with suppress(Unavailable):
                await self.registry.expect({trigger.agent for trigger in triggers})
        if triggers or stopped:
            self._sender.send([trigger for trigger in triggers if trigger.agent in self.registry.agents], stopped)

    async def _serve_sender(self) -> None:
        while True:
            self._sender.serve()
            await asyncio.sleep(0.1)

    async def _last_drain(self) -> None:
        """What cannot be drained now stays in the outbox for the next process."""
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(5):
                await self.drain.flush()
