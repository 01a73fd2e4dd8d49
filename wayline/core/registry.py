"""What a worker publishes about each of its agents, so that others need none of its code."""

from msgspec import Raw

from wayline.core.state import Stored


class AgentSpec(Stored, frozen=True):
    name: str
    version: int
    schema: Raw
    attempts: int
    description: str = ""


class Load(Stored, frozen=True):
    """One worker's share of one agent."""

    version: int
    concurrency: int
    running: int = 0
    claimed: int = 0
    rescued: int = 0
    """Steps that it took straight from Postgres, because no trigger had brought them."""


class WorkerInfo(Stored, frozen=True):
    id: str
    started_at: float
    seen_at: float
    agents: dict[str, Load]
