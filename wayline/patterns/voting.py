"""Vote: propose, vote in parallel, then commit or abort. The decision is one step's outcome, so it is made once."""

from collections.abc import Sequence
from typing import Any, Generic

from pydantic import BaseModel

from wayline.agents.agent import Agent, Outcome
from wayline.agents.app import App
from wayline.agents.errors import Fail, Failure
from wayline.agents.outcomes import Target, gather, handoff
from wayline.core.errors import Invalid
from wayline.core.limits import check_seconds
from wayline.patterns.parts import Parts, input_of, read
from wayline.patterns.shared import Goal, Result, Value, Verdict


class Decision(BaseModel, Generic[Value]):
    """The input of `commit` and `abort`, and the value of the vote's result."""

    proposal: Value
    passed: bool
    yes: list[str]
    """The voters who had agreed when the vote was decided."""
    objection: str = ""
    """What put the quorum out of reach: a no, a voter's failure or the timeout."""


class Motion(BaseModel, Generic[Goal]):
    """The proposer's input."""

    goal: Goal
    rejected: list[Decision] = []


def vote(
    app: App,
    name: str,
    *,
    propose: Agent[Motion[Goal]] | str | None = None,
    voters: Sequence[Target],
    commit: Agent[Decision[Any]] | str | None = None,
    abort: Agent[Decision[Any]] | str | None = None,
    quorum: int | None = None,
    timeout: float | None = None,
    rounds: int = 1,
    about: str = "",
) -> Agent[Goal]:
    """Voters get the proposal and return a `Verdict`. With no `propose`, the input is the proposal.

    A round ends as soon as `quorum` voters (by default, more than half) have agreed or no longer can.
    """
    parts = Parts(app, name, [propose, commit, abort])
    panel = parts.by_name(voters, "voters")
    parts.check_rounds(rounds, 3)
    check_seconds(timeout or 0, "timeout")
    need = len(panel) // 2 + 1 if quorum is None else quorum
    if type(need) is not int or not 1 <= need <= len(panel):
        raise Invalid(f"{name} has quorum={need!r} and {len(panel)} voters. Give a number from 1 to that many.")
    if rounds > 1 and not propose:
        raise Invalid(f"{name} has {rounds} rounds and nobody to amend the proposal. Add propose=, or use one round.")
    caught = parts.catch()

    def poll(proposal: Any, motion: Motion) -> Outcome:
        ballots = [handoff(voter, proposal, then=counted, keep=label) for label, voter in panel.items()]
        return gather(ballots, need=need, timeout=timeout, on_error=caught, then=decided, keep=(proposal, motion))

    async def proposed(proposal: Any, kept: Motion) -> Outcome:
        return poll(proposal, kept)

    after_proposal = parts.step(proposed) if propose else None

    def move(motion: Motion) -> Outcome:
        return handoff(propose, motion, then=after_proposal, keep=motion) if propose else poll(motion.goal, motion)

    @parts.step
    async def counted(said: Any, kept: str) -> str:
        # A no fails its branch, so that `need` counts only those who agree.
        if not (verdict := Verdict.of(read(said, Verdict | bool, kept))).ok:
            raise Fail(f"{kept} voted no" + (f": {verdict.feedback}" if verdict.feedback else ""))
        return kept

    @parts.step
    async def decided(count: list[str] | Failure, kept: tuple[Any, Motion]) -> Outcome | Result:
        proposal, motion = kept
        round = len(motion.rejected) + 1
        if isinstance(count, Failure):
            objection = count.message if count.agent in ("", counted.name) else f"{count.agent}: {count.message}"
            decision = Decision(proposal=proposal, passed=False, yes=count.values, objection=objection)
            if round < rounds:
                motion.rejected.append(decision)
                return move(motion)
            result = Result(value=decision, ended="timeout" if count.kind == "timeout" else "limit", rounds=round)
        else:
            decision = Decision(proposal=proposal, passed=True, yes=count)
            result = Result(value=decision, ended="done", rounds=round)
        actor = commit if decision.passed else abort
        return handoff(actor, decision, then=after_acting, keep=result) if actor else result

    async def closed(_: Any, kept: Result[Decision[Any]]) -> Result:
        return kept

    after_acting = parts.step(closed) if commit or abort else None

    async def start(goal: Any) -> Outcome:
        return move(Motion(goal=goal))

    return parts.entry(start, input_of(propose, "goal") if propose else input_of(voters[0]), about)
