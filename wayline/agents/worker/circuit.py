"""One agent's circuit breaker as one worker sees it. The workers share it through Postgres."""

import logging
import time

from wayline.agents.breaker import Breaker
from wayline.agents.runner import Run
from wayline.core.commands import Settle
from wayline.core.lock_views import BreakerView
from wayline.db import breakers
from wayline.db.database import Database
from wayline.engine.registry import Registry

_log = logging.getLogger("wayline")


class Circuit:
    def __init__(self, agent: str, policy: Breaker | None) -> None:
        self.open = False
        self.probes = 0
        """How many steps may start although it is open."""
        self.openings = 0
        self._agent = agent
        self._policy = policy
        self._shared: BreakerView | None = None
        self._streak: dict[tuple[str, int], float] = {}
        self._cause = ""
        """Set while this worker has opened it and Postgres does not know yet."""
        self._mended = False

    def judge(self, run: Run, settle: Settle) -> None:
        """Take in how a step ended. While the breaker is open, an outage costs the step no attempt."""
        policy, fault = self._policy, settle.fault
        if settle.plan is not None:
            self._streak.clear()
            # A step that began before the outage says nothing of whether it is over.
            if self._shared and run.claim.since >= self._shared.since.timestamp():
                self._mended = True
        elif policy and fault and fault.kind == "transient" and policy.is_outage(run.error):
            cause = f"{fault.type}: {fault.message}"[:200]
            if not self.open and not self._shared and self._count(run, policy.window) >= policy.failures:
                self.open, self._cause = True, cause
            if self.open:
                # Until the other workers know, one of them would take the step and spend its attempt.
                settle.fault, settle.retry_in, settle.note = None, 0.0 if self._shared else 1.0, cause

    async def share(self, db: Database, registry: Registry) -> None:
        """Tell Postgres what this worker has found, learn what others have, and see whether a probe is due."""
        if (policy := self._policy) is None:
            if self._agent in registry.breakers:
                await breakers.close(db, self._agent)
            return
        if self._cause:
            if await breakers.trip(db, self._agent, self._cause, policy.first, policy.patience):
                self.openings += 1
                # The error's text may hold a payload or a credential.
                _log.warning("The breaker of %s is open, and its steps wait. `wayline locks` says why.", self._agent)
            await registry.refresh()
            self._cause = ""
            self._streak.clear()
        elif self._mended:
            await breakers.close(db, self._agent)
            _log.info("The breaker of %s is closed.", self._agent)
            await registry.refresh()
            self._mended = False
        self._shared = registry.breakers.get(self._agent)
        self.open = bool(self._cause or (self._shared and self._shared.state == "open"))
        if not self.open:
            self.probes = 0
        elif not self.probes and await breakers.win_probe(db, self._agent, policy.longest):
            self.probes = 1

    def _count(self, run: Run, window: float) -> int:
        now = time.monotonic()
        self._streak = {step: at for step, at in self._streak.items() if now - at < window}
        self._streak[run.claim.task, run.claim.step.number] = now
        return len(self._streak)
