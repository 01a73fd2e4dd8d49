"""Counts of the events that this process has committed. Each event has one writer, so processes' counts add up.

They are plain numbers that only the event loop touches: a Prometheus client's lock would cost more than the count.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable

from wayline.core.events import Event

BOUNDS_MS = (1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000, 300_000, 1_800_000)
_BOUNDS = [bound / 1000 for bound in BOUNDS_MS]
ENDINGS = {
    "step_settled": "succeeded",
    "attempt_failed": "retried",
    "step_failed": "failed",
    "step_postponed": "postponed",
    "step_went_stale": "stale",
    "step_interrupted": "interrupted",
    "step_stopped": "stopped",
}
"""The events that end a run, and what each is called in metrics and spans."""


class AgentTally:
    __slots__ = ("cost", "endings", "queued", "queued_seconds", "ran", "ran_seconds", "tokens")

    def __init__(self) -> None:
        self.endings = dict.fromkeys(ENDINGS, 0)
        self.queued, self.ran = [0] * (len(_BOUNDS) + 1), [0] * (len(_BOUNDS) + 1)
        self.queued_seconds = self.ran_seconds = self.cost = 0.0
        self.tokens = 0


class Tally:
    def __init__(self) -> None:
        self.agents: defaultdict[str, AgentTally] = defaultdict(AgentTally)
        self.tasks = dict.fromkeys(("submitted", "completed", "failed", "cancelled"), 0)

    def count(self, events: Iterable[Event]) -> None:
        agents, tasks = self.agents, self.tasks
        for event in events:
            if (started := event.started_at) and event.type in ENDINGS:
                agent = agents[event.agent]
                queued, ran = started - (event.queued_at or started), event.at - started
                agent.endings[event.type] += 1
                agent.queued[bisect_left(_BOUNDS, queued)] += 1
                agent.ran[bisect_left(_BOUNDS, ran)] += 1
                agent.queued_seconds += queued
                agent.ran_seconds += ran
            elif event.seq == 1:
                tasks["submitted"] += 1
            if event.status in tasks:
                tasks[event.status] += 1
            if event.usage:
                agents[event.agent].tokens += event.usage.tokens
                agents[event.agent].cost += event.usage.cost
