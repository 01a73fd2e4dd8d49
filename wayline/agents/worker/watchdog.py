"""Acts for a worker whose event loop is blocked. It runs on the heartbeat's thread, which still renews the leases.

1. The step that blocks the loop times out as any other would, and is then interrupted.
2. Its neighbours are handed back at no cost: at their own timeouts, or after a lease if another worker can run them.
3. If the loop stays blocked for a lease after that timeout, the process exits, so that it can be started anew.
"""

import asyncio
import logging
import os
import signal
import threading
import time
from collections.abc import Sequence
from types import FrameType

from wayline.agents.runner import Run, current
from wayline.agents.worker.flights import Flight, Flights, key_of
from wayline.core.commands import Command, Release
from wayline.db import fleet, leases
from wayline.db.database import Database
from wayline.engine import loops
from wayline.engine.guard import Guard
from wayline.engine.settle import Settler

_log = logging.getLogger("wayline")
_BLOCKED_SECONDS = 1.0
_INTERRUPT = signal.SIGURG
"""It has no other use here, and does nothing to a process that has no handler for it."""


class Watchdog:
    def __init__(self, worker: str, flights: Flights, guard: Guard, lease_seconds: float) -> None:
        self.interventions = 0
        self._worker = worker
        self._flights = flights
        self._guard = guard
        self._lease = lease_seconds
        self._owns_process = False
        self._seen: tuple[object, float] = (None, 0.0)
        self._since = self._looked_at = 0.0
        self._blocker: Run | None = None
        self._overdue_since: float | None = None

    def own_process(self) -> None:
        """Allow it a signal and an exit. The caller and the worker's loop must be on the main thread."""
        self._owns_process = True
        signal.signal(_INTERRUPT, self._interrupt)

    async def watch(self, db: Database, loop: asyncio.AbstractEventLoop) -> None:
        await loops.repeat(loops.Trouble("Watching the event loop"), lambda: self._look(db, loop), 0.2)

    async def _look(self, db: Database, loop: asyncio.AbstractEventLoop) -> None:
        now, seen = time.monotonic(), (asyncio.current_task(loop), self._flights.tended_at)
        # If this thread has stood still too, the whole process was frozen, and no step is to blame.
        if seen != self._seen or now - self._looked_at > 2 * _BLOCKED_SECONDS:
            self._seen, self._since, self._overdue_since, self._blocker = seen, now, None, None
        self._looked_at = now
        if now - self._since >= _BLOCKED_SECONDS:
            await self._act(db, loop, now)
            self._looked_at = time.monotonic()

    async def _act(self, db: Database, loop: asyncio.AbstractEventLoop, now: float) -> None:
        if self._owns_process:
            signal.pthread_kill(threading.main_thread().ident or 0, _INTERRUPT)
            await asyncio.sleep(0.02)
        flights = list(self._flights.all.values())
        culprit = next((f for f in flights if f.task is self._seen[0] or f.run is self._blocker), None)
        if culprit and not culprit.blocks:
            culprit.blocks = True
            _log.warning(
                "%s (task %r) is blocking the event loop, and so every other step. Make it a plain `def`, or await.",
                culprit.run.agent.name,
                culprit.key[0],
            )
        long = now - self._since > self._lease
        others = await fleet.live_workers(db) if long else []
        elsewhere = {agent for worker in others if worker.id != self._worker for agent in worker.agents}
        # Steps that have blocked the loop themselves stay, or two of them could unseat each other for ever.
        ending = [
            f for f in flights if now > f.deadline or (culprit and not f.blocks and f.run.agent.name in elsewhere)
        ]
        held = set(await leases.held_by(db, [self._worker])) if ending or long else set()
        commands = [_last_command(f, now > f.deadline and (f.blocks or not culprit)) for f in ending if f.key in held]
        if long:
            commands += [Release(step, token, task=id) for id, step, token in held - {f.key for f in flights}]
        if commands and self._seen[1] == self._flights.tended_at:
            self.interventions += 1
            await _settle(db, self._guard, commands)
            for flight in ending:
                flight.abandoned = True
            loop.call_soon_threadsafe(self._flights.drop_abandoned)
        suspects = [culprit] if culprit else flights
        if self._owns_process and suspects and all(flight.abandoned for flight in suspects):
            self._overdue_since = self._overdue_since or now
            if now - self._overdue_since > self._lease:
                await _settle(
                    db, self._guard, [_last_command(flight, False) for flight in flights if flight.key in held]
                )
                await fleet.leave(db, self._worker)
                _log.critical("The event loop is blocked and cannot be interrupted, so this worker exits.")
                os._exit(1)

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        """Runs inside the call that blocks the loop: it sees whose that is, and acts before any neighbour goes on."""
        task = asyncio.current_task() if asyncio._get_running_loop() else None
        if task and self._seen == (task, self._flights.tended_at):
            self._blocker = run = current.get()
            self._flights.drop_abandoned()
            if run and ((flight := self._flights.all.get(key_of(run.claim))) is None or flight.abandoned):
                raise asyncio.CancelledError


def _last_command(flight: Flight, timed_out: bool) -> Command:
    task, run = flight.task, flight.run
    if flight.command:
        return flight.command
    if task.done() and not flight.stopping and not task.cancelled() and not task.exception():
        return task.result()
    return run.timed_out() if timed_out else run.released()


async def _settle(db: Database, guard: Guard, commands: Sequence[Command]) -> None:
    """The sweep of any other process drains the events, and workers find the steps in Postgres."""
    settler = Settler(db, guard.twin(db), lambda *_: asyncio.sleep(0))
    settling = asyncio.create_task(settler.run())
    await asyncio.gather(*(settler.submit([command]) for command in commands), return_exceptions=True)
    await loops.stop(settling)
