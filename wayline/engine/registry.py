"""This process's picture of the fleet, which the sweep keeps fresh."""

import asyncio
from collections.abc import Iterable
from typing import Any

from wayline.core import forms, schemas
from wayline.core.lock_views import BreakerView
from wayline.core.registry import AgentSpec, WorkerInfo
from wayline.core.routes import Route, Routing, resolve
from wayline.core.where import Staffing
from wayline.db import breakers, fleet, routes
from wayline.db.database import Database


class Registry:
    def __init__(self, db: Database) -> None:
        self.agents: dict[str, AgentSpec] = {}
        """Each agent in its newest version that is live, or else in its newest."""
        self.versions: dict[str, list[AgentSpec]] = {}
        """Every version of each agent, the newest last."""
        self.workers: list[WorkerInfo] = []
        self.fleet: dict[str, Staffing] = {}
        self.breakers: dict[str, BreakerView] = {}
        self.contended = False
        """Whether any step waits for a limit or a lock."""
        self.suspected: set[str] = set()
        """The agents that have a step which must run alone."""
        self.live: dict[str, int] = {}
        """The agents that have a worker, each with the newest version that one runs."""
        self.forms: dict[str, dict[int, bytes]] = {}
        self.has_routes_file = False
        self.routes: dict[str, Route] = {}
        self.routing: Routing = {}
        self.candidates: set[str] = set()
        """The agents that are being checked or shadowed."""
        self.on_trial: set[str] = set()
        """Those of them that have a worker with candidates alone. Only there can a trial harm no real step."""
        self.sampled: set[str] = set()
        """The agents whose steps are copied for a shadow."""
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
            tripped, self.contended, self.suspected = await fleet.troubles(self._db)
            self.breakers = await breakers.states(self._db) if tripped else {}
            self._take(await fleet.specs(self._db), await fleet.live_workers(self._db), await routes.current(self._db))
            self._finished = self._started

    async def expect(self, agents: Iterable[str]) -> None:
        """Look again if any of these agents is unknown: it may have been published a moment ago."""
        if any(agent not in self.agents for agent in agents):
            await self.refresh()

    def address(self, name: str, value: Any, task: str) -> str:
        """Check an input from outside, and return `name@version`. Raises `Invalid`."""
        if len(known := self.forms.get(name, {})) == 1 and name not in self.routing:
            [(version, schema)] = known.items()
            schemas.check(schema, value, "input", f"the input of {name}")
            return f"{name}@{version}"
        return forms.address(name, value, task, self.forms, self.routing)

    def resolve(self, listed: Iterable[Route]) -> Routing:
        return resolve(listed, self.agents.values(), self.live)

    def _take(self, specs: list[AgentSpec], workers: list[WorkerInfo], listed: list[Route] | None) -> None:
        self.workers, self.versions, self.agents, self.fleet, self.live, self.forms = workers, {}, {}, {}, {}, {}
        for spec in specs:
            self.versions.setdefault(spec.name, []).append(spec)
        for name, versions in self.versions.items():
            live = [worker.agents[name].version for worker in workers if name in worker.agents]
            self.agents[name] = spec = ([each for each in versions if each.version in live] or versions)[-1]
            breaker = self.breakers.get(name)
            outage = breaker.cause if breaker and breaker.state == "open" else ""
            self.fleet[name] = Staffing(len(live), spec.attempts, spec.version, outage)
            # A newer version that has no worker just now is accepted too: its steps wait for one.
            accepted = [each for each in versions if each.version in live or each.version >= spec.version]
            self.forms[name] = {version: schema for each in accepted for version, schema in each.forms.items()}
            if live:
                self.live[name] = max(live)
        self.has_routes_file = listed is not None
        self.routes = {route.name: route for route in listed or ()}
        self.routing = self.resolve(self.routes.values())
        self.candidates = {agent for route in self.routes.values() for _, agent in route.candidates}
        self.on_trial = set_apart(self.candidates, workers)
        self.sampled = {to.agent for route in self.routes.values() if route.shadow for to in self.routing[route.name]}


def set_apart(candidates: set[str], workers: Iterable[WorkerInfo]) -> set[str]:
    return {agent for worker in workers if worker.agents.keys() <= candidates for agent in worker.agents}
