"""Critic loop: plan once, then draft and criticise until the critic is content."""

from typing import Any, Generic

from pydantic import BaseModel

from wayline.agents.agent import Agent, Outcome
from wayline.agents.app import App
from wayline.agents.outcomes import handoff
from wayline.patterns.parts import Parts, input_of, read
from wayline.patterns.shared import Goal, Result, Value, Verdict


class Work(BaseModel, Generic[Goal, Value]):
    """The input of the coder and of the critic."""

    goal: Goal
    plan: Any = None
    draft: Value | None = None
    """For the critic, the draft to judge. For the coder, its last one, or None in the first round."""
    feedback: list[str] = []
    """What the critic said in each earlier round."""
    round: int = 1


def critic_loop(
    app: App,
    name: str,
    *,
    planner: Agent[Goal] | str | None = None,
    coder: Agent[Work[Goal, Any]] | str,
    critic: Agent[Work[Goal, Any]] | str,
    rounds: int = 3,
    about: str = "",
) -> Agent[Goal]:
    """`coder` returns a draft and `critic` a `Verdict`. The result's value is the last draft, approved or not."""
    parts = Parts(app, name, [planner, coder, critic])
    parts.check_rounds(rounds, 4)

    def code(work: Work) -> Outcome:
        return handoff(coder, work, then=drafted, keep=work)

    def criticise(work: Work) -> Outcome:
        return handoff(critic, work, then=judged, keep=work)

    @parts.step
    async def drafted(draft: Any, kept: Work) -> Outcome:
        kept.draft = draft
        return criticise(kept)

    @parts.reader(again=criticise)
    async def judged(said: Any, kept: Work) -> Outcome | Result:
        verdict = Verdict.of(read(said, Verdict | bool, critic))
        if verdict.ok or kept.round >= rounds:
            return Result(value=kept.draft, ended="done" if verdict.ok else "limit", rounds=kept.round)
        kept.feedback.append(verdict.feedback)
        kept.round += 1
        return code(kept)

    async def planned(plan: Any, kept: Any) -> Outcome:
        return code(Work(goal=kept, plan=plan))

    after_plan = parts.step(planned) if planner else None

    async def start(goal: Any) -> Outcome:
        return handoff(planner, goal, then=after_plan, keep=goal) if planner else code(Work(goal=goal))

    return parts.entry(start, input_of(planner) if planner else input_of(coder, "goal"), about)
