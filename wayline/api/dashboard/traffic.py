"""Who handed work to whom and how long it took, added up by agent: for one task, or for a sample of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from math import ceil

from msgspec import Struct

from wayline.core.timeline import StepLine


class Node(Struct):
    """An agent, or what stands in for one: the client, a question or a message."""

    id: str
    name: str
    agent: bool
    steps: int = 0
    open: int = 0
    failed: int = 0
    attempts: int = 0
    errors: int = 0
    p50: float | None = None
    p95: float | None = None
    queued_p95: float | None = None


class Edge(Struct):
    source: str
    target: str
    count: int


class Traffic(Struct):
    nodes: list[Node]
    edges: list[Edge]


def traffic(tasks: Iterable[dict[int, StepLine]]) -> Traffic:
    received: defaultdict[str, list[StepLine]] = defaultdict(list)
    edges: Counter[tuple[str, str]] = Counter()
    for steps in tasks:
        # The steps that one event opened share one list of sources, which may be long.
        sources: dict[int, Counter[str]] = {}
        for line in steps.values():
            received[_node_id(line)].append(line)
            if (shared := id(line.after)) not in sources:
                sources[shared] = Counter(_node_id(steps[n]) for n in line.after) or Counter([f"@{line.senders[0]}"])
            for source, count in sources[shared].items():
                edges[source, _node_id(line)] += count
    outside = dict.fromkeys(source for source, _ in edges if source not in received)
    return Traffic(
        [Node(key, key[1:], False) for key in outside] + [_node(key, lines) for key, lines in received.items()],
        [Edge(source, target, count) for (source, target), count in edges.items()],
    )


def _node_id(line: StepLine) -> str:
    """No agent's name starts with @, so an agent called `question` stays apart from the questions."""
    return line.agent or f"@{line.receiver}"


def _node(key: str, lines: list[StepLine]) -> Node:
    ran = [
        (a.started_at - a.queued_at, a.ended_at - a.started_at, a.ending)
        for line in lines
        for a in line.attempts
        if a.started_at and a.ended_at
    ]
    queued, running = sorted(run[0] for run in ran), sorted(run[1] for run in ran)
    return Node(
        key,
        lines[0].receiver,
        bool(lines[0].agent),
        len(lines),
        sum(line.closed_at is None and line.state != "failed" for line in lines),
        sum(line.state == "failed" for line in lines),
        len(ran),
        sum(run[2] in ("failed", "retried") for run in ran),
        _percentile(running, 0.5),
        _percentile(running, 0.95),
        _percentile(queued, 0.95),
    )


def _percentile(ordered: list[float], share: float) -> float | None:
    return ordered[ceil(share * len(ordered)) - 1] if ordered else None
