"""The sweep: recovery with no coordinator. Every process runs it, and each of its commands is safe to repeat."""

import asyncio
import logging
import time
from collections.abc import Sequence

from wayline.core.commands import Command, Release, Wake
from wayline.core.errors import Refused, WaylineError
from wayline.db import fleet, leases, outbox, tickets
from wayline.db.database import Database
from wayline.engine.deciding import Receipt
from wayline.engine.drain import Drain
from wayline.engine.loops import Trouble, repeat
from wayline.engine.registry import Registry
from wayline.engine.reroute import Rerouter
from wayline.engine.settle import Settler

_log = logging.getLogger("wayline")
_DUE_AT_ONCE = 2000
_PATIENCE = 2.0


class Sweep:
    def __init__(self, db: Database, settler: Settler, drain: Drain, registry: Registry, lease_seconds: float) -> None:
        self._db = db
        self._settler = settler
        self._drain = drain
        self._registry = registry
        self._lease = lease_seconds
        self._connected_since = self._last_contact = time.monotonic()
        self._outages = db.outages

    async def run(self) -> None:
        await asyncio.gather(
            repeat(Trouble("Waking steps that are due"), self._wake_due, 0.1),
            repeat(Trouble("The sweep"), self._recover, 0.5),
            repeat(Trouble("Rerouting"), Rerouter(self._db, self._registry, self._execute).tend, 1.0),
            repeat(Trouble("Clearing old tickets"), self._clear_tickets),
        )

    async def _wake_due(self) -> None:
        while due := await leases.due(self._db, _DUE_AT_ONCE):
            await self._execute([Wake(step, task=task) for task, step in due])
            if len(due) < _DUE_AT_ONCE:
                return

    async def _recover(self) -> None:
        await self._registry.refresh()
        if (await outbox.age(self._db) or 0) > 0.5:
            self._drain.request()
        # Long enough for any claim that was under way at a death to have ended.
        dead = await fleet.dead_workers(self._db, long_ago=self._lease + 20)
        if self._connected_for_a_lease() and dead:
            held = await leases.held_by(self._db, list(dead))
            await self._execute([Release(step, token, died=True, task=task) for task, step, token in held])
            if held:
                _log.warning("Freeing %d steps of dead workers.", len(held))
            elif gone := [worker for worker, long_ago in dead.items() if long_ago]:
                await fleet.forget(self._db, gone)

    async def _clear_tickets(self) -> None:
        """Workers clear those that are in their way. This is for lines that nobody stands in any more."""
        await asyncio.sleep(60)
        async with tickets.turn(self._db) as session:
            await tickets.purge(session)

    def _connected_for_a_lease(self) -> bool:
        """Until then, a worker's silence may be Postgres's own."""
        now = time.monotonic()
        if self._outages != self._db.outages or now - self._last_contact > max(self._lease / 2, _PATIENCE + 1):
            self._connected_since, self._outages = now, self._db.outages
        self._last_contact = now
        return now - self._connected_since >= self._lease

    async def _execute(self, commands: Sequence[Command]) -> None:
        """A locked task delays the others by no more than a moment: what is left over is found again."""
        futures = [self._settler.submit([command]) for command in commands]
        for future in futures:
            future.add_done_callback(_report)
        if futures:
            _, pending = await asyncio.wait(futures, timeout=_PATIENCE)
            for future in pending:
                future.cancel()


def _report(future: asyncio.Future[list[Receipt]]) -> None:
    error = None if future.cancelled() else future.exception()
    if error and not isinstance(error, Refused):
        _log.log(
            logging.DEBUG if isinstance(error, WaylineError) else logging.ERROR, "The sweep failed", exc_info=error
        )
