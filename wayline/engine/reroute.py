"""Moves queued steps from an agent with no worker to another target of their route."""

import time
from collections.abc import Awaitable, Callable, Sequence

from wayline.core.commands import Command, Reroute
from wayline.core.routes import Target, choose
from wayline.core.state import Step
from wayline.db import routes, trials
from wayline.db.database import Database
from wayline.db.rows import split_step_key
from wayline.engine.registry import Registry

_AT_ONCE = 1000
_PRUNE_SECONDS = 60.0


class Rerouter:
    def __init__(
        self, db: Database, registry: Registry, execute: Callable[[Sequence[Command]], Awaitable[None]]
    ) -> None:
        self._db = db
        self._registry = registry
        self._execute = execute
        self._positions: dict[str, routes.Position] = {}
        self._prune_at = time.monotonic() + _PRUNE_SECONDS

    async def tend(self) -> None:
        registry = self._registry
        if registry.routing or registry.has_routes_file:
            # A capability is among them: work may be handed to one before any worker has declared it.
            for agent in {*registry.agents, *registry.routing} - registry.live.keys():
                await self._move_from(agent)
        if registry.has_routes_file and time.monotonic() > self._prune_at:
            self._prune_at = time.monotonic() + _PRUNE_SECONDS
            await trials.prune(self._db)

    async def _move_from(self, agent: str) -> None:
        """One page each time, so that steps with nowhere else to go neither cost much nor hide the others."""
        page = await routes.queued(self._db, agent, self._positions.pop(agent, routes.START), _AT_ONCE)
        if len(page) == _AT_ONCE:
            self._positions[agent] = page[-1][0]
        moves = (self._move(split_step_key(key)[0], step) for (_, key), step in page)
        await self._execute([move for move in moves if move])

    def _move(self, task: str, step: Step) -> Reroute | None:
        name = step.route or step.agent
        targets = self._registry.routing.get(name) or (Target(name, 1.0, self._registry.live.get(name, 0)),)
        target = choose(name, targets, task, step.version)
        if target.reads < step.version or target.agent == step.agent:
            return None
        return Reroute(step.number, step.run, target.agent, task=task)
