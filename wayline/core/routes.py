"""Routes: which agent gets the work that is handed to a name."""

from collections.abc import Iterable, Mapping
from hashlib import blake2b
from math import log
from typing import Literal

from msgspec import Struct, field

from wayline.core.registry import AgentSpec
from wayline.core.state import Stored

Mode = Literal["check", "shadow"]


class Route(Stored, frozen=True):
    """One entry of the routes file."""

    name: str
    to: dict[str, float] = field(default_factory=dict)
    """Agents and their weights. If empty: the agent of this name, or else those with this capability."""
    check: str = ""
    shadow: str = ""
    sample: float = 1.0

    @property
    def candidates(self) -> list[tuple[Mode, str]]:
        both: list[tuple[Mode, str]] = [("check", self.check), ("shadow", self.shadow)]
        return [(mode, agent) for mode, agent in both if agent]


class Target(Struct, frozen=True):
    agent: str
    weight: float
    reads: int
    """The newest version of the input that a live worker of it reads, or 0 if it has no live worker."""


Routing = Mapping[str, tuple[Target, ...]]


def resolve(routes: Iterable[Route], specs: Iterable[AgentSpec], live: Mapping[str, int]) -> Routing:
    """The targets of each route and capability. `live` has the newest version of each agent that has a worker."""
    weights: dict[str, dict[str, float]] = {}
    specs = list(specs)
    names = {spec.name for spec in specs}
    for spec in specs:
        for capability in spec.capabilities:
            if capability not in names:
                weights.setdefault(capability, {})[spec.name] = 1.0
    for route in routes:
        able = [agent for agent in weights.get(route.name, ()) if agent not in (route.check, route.shadow)]
        weights[route.name] = route.to or dict.fromkeys(able or [route.name], 1.0)
    return {
        name: tuple(Target(agent, weight, live.get(agent, 0)) for agent, weight in to.items() if weight)
        for name, to in weights.items()
    }


def choose(name: str, targets: tuple[Target, ...], task: str, version: int) -> Target:
    """Weighted rendezvous hashing, among the targets that can take the step now, or among all if none can.

    When a target's weight changes, or it comes or goes, no task moves between two other targets.
    """
    able = [target for target in targets if target.reads >= version] or targets
    if len(able) == 1:
        return able[0]
    return max(able, key=lambda target: -target.weight / log(_draw(name, target.agent, task)))


def is_sampled(route: Route, task: str) -> bool:
    return route.sample >= 1 or _draw(route.name, "", task) < route.sample


def _draw(name: str, agent: str, task: str) -> float:
    """A number strictly between 0 and 1 that depends on nothing but the arguments."""
    return (int.from_bytes(blake2b(f"{name}/{agent}/{task}".encode(), digest_size=6).digest()) + 0.5) / 2**48
