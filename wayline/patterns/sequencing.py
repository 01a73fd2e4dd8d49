"""Sequence: each agent gets the value of the one before."""

from typing import Any

from wayline.agents.agent import Agent, Outcome
from wayline.agents.app import App
from wayline.agents.outcomes import Target, handoff
from wayline.patterns.parts import Parts, input_of
from wayline.patterns.shared import Goal


def sequence(app: App, name: str, first: Agent[Goal] | str, *rest: Target, about: str = "") -> Agent[Goal]:
    """An agent that runs these in order. Its value is the last one's."""
    parts = Parts(app, name, [first, *rest])
    parts.check_rounds(1, len(rest))

    async def start(input: Any) -> Outcome:
        return handoff(first, input, then=rest)

    return parts.entry(start, input_of(first), about)
