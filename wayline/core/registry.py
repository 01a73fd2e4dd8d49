"""What a worker publishes about each of its agents, so that others need none of its code."""

from msgspec import Raw

from wayline.core.state import Stored


class AgentSpec(Stored, frozen=True):
    name: str
    version: int
    schema: Raw
    attempts: int
    description: str = ""
