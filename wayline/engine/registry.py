"""This process's picture of the fleet, which the sweep keeps fresh."""

import asyncio
from collections import Counter
from collections.abc import Iterable

from wayline.core.registry import AgentSpec, WorkerInfo
from wayline.core.where import Staffing
from wayline.db import fleet
from wayline.db.database import Database


class Registry:
    def __init__(self, db: Database) -> None:
        self.agents: dict[str, AgentSpec] = {}
        """The newest version of each agent."""
        self.workers: list[WorkerInfo] = []
        self.fleet: dict[str, Staffing] = {}
        self._db = db
        self._lock = asyncio.Lock()
        self._started = self._finished = 0

    async def refresh(self) -> None:
        """Return with a picture taken after this call began. Callers that come together share one."""
        before = self._started
        async with self._lock:
            if self._finished > before:
                return
            self._started += 1
            self.agents = {spec.name: spec for spec in await fleet.specs(self._db)}
            self.workers = await fleet.live_workers(self._db)
            live = Counter(agent for worker in self.workers for agent in worker.agents)
            self.fleet = {name: Staffing(live[name], spec.attempts) for name, spec in self.agents.items()}
            self._finished = self._started

    async def expect(self, agents: Iterable[str]) -> None:
        """Look again if any of these agents is unknown: it may have been published a moment ago."""
        if any(agent not in self.agents for agent in agents):
            await self.refresh()
