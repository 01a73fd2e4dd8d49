"""One agent's share of a worker: its inbox, and how much room it has."""

from collections.abc import Callable
from typing import Any

from wayline.agents.agent import Agent
from wayline.agents.worker.circuit import Circuit
from wayline.core.registry import Load
from wayline.eventlog.cluster import Cluster
from wayline.eventlog.inbox import Inbox

CLAIM_AT_ONCE = 1000


class Lane:
    def __init__(self, agent: Agent[Any], cluster: Cluster, arrived: Callable[[], object]) -> None:
        self.agent = agent
        self.inbox = Inbox(
            cluster, agent.name, CLAIM_AT_ONCE if agent.uses else min(agent.concurrency, CLAIM_AT_ONCE), arrived
        )
        self.running = 0
        self.claimed = 0
        self.rescued = 0
        self.lag = 0.0
        """The longest that a step had waited when its trigger came, since the last search for overlooked steps."""
        self.search_at = 0.0
        self.circuit = Circuit(agent.name, agent.breaker)
        self.critical = 0
        """Steps that failed with a critical error."""
        self.isolating = False
        self.alone = False

    @property
    def vacancies(self) -> int:
        """How many steps may start."""
        if self.isolating:
            return 0
        return min(self.agent.concurrency - self.running, self.circuit.probes if self.circuit.open else CLAIM_AT_ONCE)

    @property
    def room(self) -> int:
        """How many triggers may be taken. Steps with limits only join a line, so none waits behind another key's."""
        if self.agent.uses:
            return 0 if self.isolating else CLAIM_AT_ONCE // 4
        return 0 if self.circuit.open else self.vacancies

    def load(self) -> Load:
        return Load(
            self.agent.version,
            self.agent.concurrency,
            self.running,
            self.claimed,
            self.rescued,
            self.isolating,
            self.alone,
        )
