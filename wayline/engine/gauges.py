"""Metrics of the whole namespace, read from the two stores. Only APIs serve them, so scraping a worker is free."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any

from prometheus_client.core import Metric

from wayline.core.errors import WaylineError
from wayline.db import breakers, fleet, outbox, reads
from wayline.engine.engine import Engine
from wayline.telemetry.metrics import gauge

_PATIENCE = 5.0
"""Half of Prometheus's default timeout, so that a store's outage does not look like the API's."""
_REST = 20
_LONGEST_REST = 30.0


class Reading:
    """One store's metrics. A reading serves for 20 times as long as it took, so scrapes cannot keep the store busy."""

    def __init__(self, read: Callable[[], Coroutine[Any, Any, list[Metric] | None]]) -> None:
        self._read = read
        self._task: asyncio.Task[list[Metric] | None] | None = None
        self._fresh_until = 0.0

    async def get(self) -> list[Metric] | None:
        """None if the store does not answer."""
        if self._task is None or (self._task.done() and time.monotonic() > self._fresh_until):
            self._task = asyncio.create_task(self._timed())
        done, _ = await asyncio.wait([self._task], timeout=_PATIENCE)
        return done.pop().result() if done else None

    async def _timed(self) -> list[Metric] | None:
        began = time.monotonic()
        try:
            metrics = await self._read()
        except WaylineError:
            return None
        if metrics is not None:
            now = time.monotonic()
            self._fresh_until = now + min(_REST * (now - began), _LONGEST_REST)
        return metrics


class Gauges:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._stores = {"postgres": Reading(self._postgres), "kafka": Reading(self._kafka)}

    async def read(self) -> list[Metric]:
        """What a store cannot tell is left out, as a zero would be a lie."""
        readings = await asyncio.gather(*(reading.get() for reading in self._stores.values()))
        up = {store: reading is not None for store, reading in zip(self._stores, readings, strict=True)}
        found = [metric for reading in readings for metric in reading or ()]
        return [gauge("wayline_store_up", "Whether the store answered.", "store", up), *found]

    async def _postgres(self) -> list[Metric]:
        db, registry = self._engine.db, self._engine.registry
        tasks, queues, tripped = await reads.unfinished(db), await fleet.queues(db), await breakers.states(db)
        behind = await outbox.age(db) or 0.0
        # Steps can wait for an agent that no worker has ever published.
        queues = dict.fromkeys(registry.agents, (0, 0.0)) | queues
        queued, waited = ({name: queue[index] for name, queue in queues.items()} for index in (0, 1))
        workers = {name: sum(name in worker.agents for worker in registry.workers) for name in queues}
        states = {
            (name, state): name in tripped and tripped[name].state == state
            for name in registry.agents
            for state in ("open", "exhausted")
        }
        active = {status: tasks.get(status, 0) for status in ("running", "waiting")}
        return [
            gauge("agent_session_active_count", "Unfinished tasks.", "status", active),
            gauge("wayline_dead_letters", "Failed tasks that nobody has retried.", "", {(): tasks.get("failed", 0)}),
            gauge("wayline_outbox_age_seconds", "Age of the oldest event that is not on the log.", "", {(): behind}),
            gauge("wayline_steps_queued", "Steps that are ready and not taken.", "agent", queued),
            gauge("wayline_queue_age_seconds", "How long the oldest queued step has waited.", "agent", waited),
            gauge("wayline_workers", "Live workers.", "agent", workers),
            gauge("wayline_breaker", "1 while the agent's circuit breaker is in this state.", "agent state", states),
        ]

    async def _kafka(self) -> list[Metric] | None:
        lags = await self._engine.census.lags()
        if lags and not any(lags.values()):
            return None
        series = {
            (self._engine.cluster.inbox(agent), str(partition), agent): lag
            for agent, partitions in lags.items()
            for partition, lag in (partitions or {}).items()
        }
        return [gauge("agent_consumer_lag", "Triggers that no worker has taken.", "topic partition agent", series)]
