"""The drain: the only writer to the log. One process at a time holds its lock, which keeps each task's order."""

import asyncio
from collections.abc import Callable
from functools import partial

from wayline.core.events import read_label, stops
from wayline.core.limits import MIB
from wayline.db import outbox
from wayline.db.database import Contended, Database
from wayline.engine.guard import Guard
from wayline.engine.loops import Trouble, repeat
from wayline.eventlog.writer import LogWriter

_ROUND_BYTES = 8 * MIB
_GATHERING = 0.05
"""How long events wait for others to share their drain. Only streams of events and subscribers wait for it."""


class Drain:
    def __init__(
        self, db: Database, writer: LogWriter, guard: Guard, notify: Callable[[list[str], bool], None]
    ) -> None:
        self.trouble = Trouble("Writing to the log")
        self._db = db
        self._writer = writer
        self._guard = guard
        self._notify = notify
        self._wanted = asyncio.Event()

    def request(self) -> None:
        self._wanted.set()

    async def run(self) -> None:
        await repeat(self.trouble, self._when_wanted)

    async def flush(self) -> None:
        """Return once everything that was committed before this call is on the log."""
        while True:
            try:
                if not await self.round():
                    return
            except Contended as error:
                await self.trouble.failed(error)

    async def _when_wanted(self) -> None:
        await self._wanted.wait()
        await asyncio.sleep(_GATHERING)
        self._wanted.clear()
        try:
            await self.flush()
        except Exception:
            self._wanted.set()
            raise

    async def round(self) -> bool:
        """Returns whether the round was full, so that more may be left."""
        await self._guard.before_draining()
        await self._writer.connect()
        # 1. Take the drain lock.
        async with self._db.session(outbox.BEGIN_DRAIN) as session:
            if not self._guard.may_drain:
                return True
            # 2. Read the oldest rows.
            ids, bodies = await outbox.oldest(session, _ROUND_BYTES)
            if not ids:
                return False
            labels = [read_label(session.cipher.unseal(body)) for body in bodies]
            # 3. Produce their events, and wait until Kafka has confirmed each.
            keep_alive = partial(outbox.keep_alive, session)
            starts, marks = await self._writer.write(zip(labels, bodies, strict=True), keep_alive)
            # 4. Only then delete the rows, and only if nothing but copies lies between the marks and the records.
            before = await outbox.done(session, ids, marks)
            if astray := {p: start for p, start in starts.items() if start != (before[p][0] + 1 if p in before else 0)}:
                await self._guard.bridge(before, astray, keep_alive)
            if deleted := [label.task for label in labels if label.status == "deleted"]:
                await outbox.forget(session, deleted)
        # Whoever stopped a task has said so already, unless it died first.
        self._notify([label.task for label in labels if stops(label.status)], True)
        self._notify(list({label.task for label in labels if label.seq > 1 and not stops(label.status)}), False)
        return len(ids) == outbox.ROUND_ROWS or sum(map(len, bodies)) >= _ROUND_BYTES
