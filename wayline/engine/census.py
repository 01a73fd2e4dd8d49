"""The registry as people read it: each agent with its workers, load, queue and lag."""

import asyncio
import time
from datetime import UTC, datetime

from wayline.core.fleet_views import AgentView, LoadView, VersionView, WorkerView
from wayline.db import fleet
from wayline.db.database import Database
from wayline.engine.registry import Registry
from wayline.eventlog.cluster import Cluster
from wayline.eventlog.lag import inbox_lag

_LAG_SECONDS = 2.0


class Census:
    def __init__(self, db: Database, cluster: Cluster, registry: Registry) -> None:
        self._db = db
        self._cluster = cluster
        self._registry = registry
        self._lock = asyncio.Lock()
        self._lags: dict[str, dict[int, int] | None] = {}
        self._fresh_until = 0.0

    async def lags(self) -> dict[str, dict[int, int] | None]:
        """Each agent's lag by partition, or None where Kafka does not say. Callers within 2 s share one reading."""
        async with self._lock:
            names = list(self._registry.agents)
            if time.monotonic() > self._fresh_until or names != list(self._lags):
                lags = await asyncio.gather(*(asyncio.to_thread(inbox_lag, self._cluster, name) for name in names))
                self._lags = dict(zip(names, lags, strict=True))
                self._fresh_until = time.monotonic() + _LAG_SECONDS
            return self._lags

    async def agents(self) -> list[AgentView]:
        await self._registry.refresh()
        queues, lags = await fleet.queues(self._db), await self.lags()
        return [self._agent(name, queues.get(name, (0, None)), lags.get(name)) for name in self._registry.agents]

    async def workers(self) -> list[WorkerView]:
        await self._registry.refresh()
        return [
            WorkerView(
                worker.id,
                datetime.fromtimestamp(worker.started_at, UTC),
                datetime.fromtimestamp(worker.seen_at, UTC),
                {
                    name: LoadView(load.version, load.concurrency, load.running, load.claimed, load.rescued)
                    for name, load in worker.agents.items()
                },
            )
            for worker in self._registry.workers
        ]

    def _agent(self, name: str, queue: tuple[int, float | None], lag: dict[int, int] | None) -> AgentView:
        loads = {worker.id: worker.agents[name] for worker in self._registry.workers if name in worker.agents}
        spec = self._registry.agents[name]
        return AgentView(
            name,
            spec.description,
            spec.version,
            spec.schema,
            spec.output or None,
            list(spec.capabilities),
            spec.pure,
            None if spec.hands_to is None else list(spec.hands_to),
            [
                VersionView(each.version, sum(load.version == each.version for load in loads.values()), each.schema)
                for each in self._registry.versions[name]
            ],
            list(loads),
            sum(load.running for load in loads.values()),
            sum(load.concurrency for load in loads.values()),
            *queue,
            None if lag is None else sum(lag.values()),
        )
