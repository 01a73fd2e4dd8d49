"""Runs each step that was present at two deaths of a worker by itself, so that a third death has only one suspect.

At most half of the workers empty themselves for this, the least busy ones, and the others go on as usual.
"""

import asyncio
import time
from collections.abc import Sequence

from wayline.agents.worker.flights import Flights
from wayline.agents.worker.gate import Gate
from wayline.agents.worker.intake import Intake
from wayline.core.claim import Trigger
from wayline.core.registry import WorkerInfo
from wayline.db import leases
from wayline.engine import loops
from wayline.engine.engine import Engine


class Isolation:
    def __init__(self, engine: Engine, worker: str, intake: Intake, gate: Gate, flights: Flights) -> None:
        self.wake = asyncio.Event()
        self._engine = engine
        self._worker = worker
        self._intake = intake
        self._gate = gate
        self._flights = flights
        self._since: float | None = None

    async def run(self) -> None:
        await loops.repeat(loops.Trouble("Isolating steps"), self._tend)

    async def _tend(self) -> None:
        await loops.wait(self.wake, 0.25)
        self.wake.clear()
        engine, flights, lanes = self._engine, self._flights.all, self._intake.lanes
        if self._since is None and engine.registry.suspected.isdisjoint(lanes):
            return
        # With both held, no lease is on its way to this worker.
        async with self._intake.claiming, self._gate.busy:
            if any(lane.alone for lane in lanes.values()):
                return
            waiting = await leases.suspects(engine.db, self._intake.versions)
            mine = {
                name
                for name, version in self._intake.versions.items()
                if self._worker in volunteers(engine.registry.workers, name, version, len(waiting))
            }
            chosen = [suspect for suspect in waiting if suspect.agent in mine]
            self._since = (self._since or time.monotonic()) if chosen else None
            for lane in lanes.values():
                lane.isolating = bool(chosen)
            if self._since is None or not self._intake.open:
                self._intake.wake.set()
            elif not flights and not self._gate.drawing:
                await self._take_one(chosen)
            elif time.monotonic() - self._since > engine.settings.lease_seconds:
                for flight in flights.values():
                    self._flights.dismiss(flight, flight.run.released)

    async def _take_one(self, suspects: Sequence[Trigger]) -> None:
        """One that has limits only joins its line here, and the gate starts it."""
        for suspect in suspects:
            if await self._intake.claim([suspect], alone=True):
                return


def volunteers(workers: Sequence[WorkerInfo], agent: str, version: int, waiting: int) -> list[str]:
    """Those that have begun stay first, unless another has nothing at all to hand back."""

    def rank(worker: WorkerInfo) -> tuple[bool, bool, int, str]:
        running = sum(load.running for load in worker.agents.values())
        return not worker.agents[agent].alone, not worker.agents[agent].isolating and running > 0, running, worker.id

    able = sorted(
        (each for each in workers if agent in each.agents and each.agents[agent].version >= version), key=rank
    )
    wanted = waiting + sum(worker.agents[agent].alone for worker in able)
    return [worker.id for worker in able[: max(1, min(wanted, len(able) // 2))]]
