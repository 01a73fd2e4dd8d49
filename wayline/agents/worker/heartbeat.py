"""Keeps a worker's leases alive from a thread of its own, so that a busy event loop does not look like a death."""

import asyncio
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress

from wayline.agents.worker.watchdog import Watchdog
from wayline.core.errors import Unavailable
from wayline.core.registry import Load
from wayline.db import fleet
from wayline.db.database import Database
from wayline.engine import loops
from wayline.settings import Settings


class Heartbeat:
    def __init__(
        self, settings: Settings, worker: str, report: Callable[[], Mapping[str, Load]], watchdog: Watchdog
    ) -> None:
        self.lapses = 0
        """How often the leases had run out before they were renewed."""
        self._settings = settings
        self._worker = worker
        self._report = report
        self._watchdog = watchdog
        self._closing = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), name="heartbeat", daemon=True)

    def start(self) -> None:
        self._watched = asyncio.get_running_loop()
        self._thread.start()

    def close(self) -> None:
        """Blocks."""
        self._closing.set()
        self._thread.join(5)

    async def beat(self, db: Database) -> None:
        if not await fleet.beat(db, self._worker, self._settings.lease_seconds, self._report()):
            self.lapses += 1

    async def _connect(self) -> Database:
        """A new one for each try, as a pool that a failure has closed cannot be opened again."""
        db = Database(self._settings, size=2)
        await db.open()
        return db

    async def _run(self) -> None:
        trouble = loops.Trouble("The heartbeat")
        db = await trouble.outlast(self._connect)
        seconds = min(1.0, self._settings.lease_seconds / 5)
        beating = asyncio.create_task(loops.repeat(trouble, lambda: self.beat(db), seconds))
        watching = asyncio.create_task(self._watchdog.watch(db, self._watched))
        while not self._closing.is_set():
            await asyncio.sleep(0.1)
        await loops.stop(beating, watching)
        with suppress(Unavailable):
            await fleet.leave(db, self._worker)
        await db.close()
