"""One agent's share of a worker: its inbox, and how much room it has."""

from collections.abc import Callable
from typing import Any

from wayline.agents.agent import Agent
from wayline.core.registry import Load
from wayline.eventlog.cluster import Cluster
from wayline.eventlog.inbox import Inbox

CLAIM_AT_ONCE = 1000


class Lane:
    def __init__(self, agent: Agent[Any], cluster: Cluster, arrived: Callable[[], object]) -> None:
        self.agent = agent
        self.inbox = Inbox(cluster, agent.name, min(agent.concurrency, CLAIM_AT_ONCE), arrived)
        self.running = 0
        self.claimed = 0
        self.rescued = 0
        self.lag = 0.0
        """The longest that a step had waited when its trigger came, since the last search for overlooked steps."""
        self.search_at = 0.0

    @property
    def room(self) -> int:
        return min(self.agent.concurrency - self.running, CLAIM_AT_ONCE)

    def load(self) -> Load:
        return Load(self.agent.version, self.agent.concurrency, self.running, self.claimed, self.rescued)
