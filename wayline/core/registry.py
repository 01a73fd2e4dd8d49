"""What a worker publishes about each of its agents, so that others need none of its code."""

from msgspec import Raw, field

from wayline.core.state import Stored
from wayline.core.values import NOTHING


class AgentSpec(Stored, frozen=True):
    name: str
    version: int
    schema: Raw
    attempts: int
    description: str = ""
    output: Raw = NOTHING
    capabilities: tuple[str, ...] = ()
    pure: bool = False
    hands_to: tuple[str, ...] | None = None
    older: dict[int, Raw] = field(default_factory=dict)
    """The schema of each earlier version that it has an upgrade for."""
    limited: bool = False
    """It uses shared limits."""

    @property
    def forms(self) -> dict[int, bytes]:
        return {version: bytes(schema) for version, schema in {**self.older, self.version: self.schema}.items()}


class Load(Stored, frozen=True):
    """One worker's share of one agent."""

    version: int
    concurrency: int
    running: int = 0
    claimed: int = 0
    rescued: int = 0
    """Steps that it took straight from Postgres, because no trigger had brought them."""
    isolating: bool = False
    """It takes no steps but those that must run alone."""
    alone: bool = False
    """It is running one of those."""


class WorkerInfo(Stored, frozen=True):
    id: str
    started_at: float
    seen_at: float
    agents: dict[str, Load]
