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


class TargetView(Struct):
    agent: str
    share: float
    """Its part of the tasks while every target is live, from 0 to 1."""
    workers: int


class RouteView(Struct):
    name: str
    in_file: bool
    """False for a capability that the file does not mention."""
    to: list[TargetView]
    check: str | None
    shadow: str | None
    sample: float
    warnings: list[str]


class RoutesView(Struct):
    routes: list[RouteView]
    text: str | None
    """The file as it was applied."""
    applied_at: datetime | None
    applied_by: str | None


class Side(Struct):
    """One side of a comparison. Tokens and cost are means for one step."""

    errors: int
    p50_seconds: float | None
    p95_seconds: float | None
    tokens: float | None
    cost: float | None


class Difference(Struct):
    task: str
    step: int
    input: Any
    agent: str
    real: Any
    tried: Any


class Comparison(Struct):
    route: str
    candidate: str
    mode: str
    trials: int
    agreed: int
    """For a shadow, the same outcome and blackboard writes. For a check, an input that could be read."""
    lost: int
    """Trials whose worker died. They count among the candidate's errors."""
    pending: int
    real: Side
    tried: Side
    differences: list[Difference]


class ComparisonList(Struct):
    comparisons: list[Comparison]
