"""Agents, workers and routes as the REST API and the clients show them."""

from datetime import datetime
from typing import Any

from msgspec import Struct


class VersionView(Struct):
    version: int
    workers: int
    schema: Any


class AgentView(Struct):
    """An agent, described by the newest version that is live, or else by the newest there has been."""

    name: str
    description: str
    version: int
    schema: Any
    output_schema: Any
    capabilities: list[str]
    pure: bool
    hands_to: list[str] | None
    versions: list[VersionView]
    workers: list[str]
    running: int
    concurrency: int
    queued: int
    """Steps that are ready and that no worker has taken."""
    oldest_queued_seconds: float | None
    lag: int | None
    """Triggers in its inbox past the committed offsets. None while Kafka does not answer."""


class AgentList(Struct):
    agents: list[AgentView]


class LoadView(Struct):
    version: int
    concurrency: int
    running: int
    claimed: int
    rescued: int


class WorkerView(Struct):
    id: str
    started_at: datetime
    seen_at: datetime
    agents: dict[str, LoadView]


class WorkerList(Struct):
    workers: list[WorkerView]
