"""Supervisor: a lead picks workers round by round, and sees what each gave or why it failed."""

from collections.abc import Sequence
from typing import Any, Generic

from pydantic import BaseModel

from wayline.agents.agent import Agent, Outcome
from wayline.agents.app import App
from wayline.agents.errors import Fail, Failure
from wayline.agents.outcomes import Target, address_of, gather, handoff
from wayline.core.limits import check_seconds
from wayline.patterns.parts import Parts, describe, input_of, name_of, pick, read
from wayline.patterns.shared import Choice, Goal, Result


class Assign(Choice):
    worker: str
    input: Any


class Finish(Choice):
    value: Any


class Report(BaseModel):
    """One assignment and how it went."""

    worker: str
    input: Any
    value: Any = None
    failure: Failure | None = None


class Briefing(BaseModel, Generic[Goal]):
    """The lead's input."""

    goal: Goal
    workers: dict[str, str]
    """Each worker's name and docstring."""
    reports: list[Report] = []
    round: int = 1
    rounds_left: int
    """At 0, the lead has its last chance to finish."""


def supervisor(
    app: App,
    name: str,
    *,
    lead: Agent[Briefing[Goal]] | str,
    workers: Sequence[Target],
    rounds: int = 10,
    timeout: float | None = None,
    about: str = "",
) -> Agent[Goal]:
    """`lead` returns an `Assign`, a list of them to run in parallel, or `Finish`. `timeout` is for each assignment.

    If it still assigns after `rounds` rounds of work, the result's value is the reports.
    """
    parts = Parts(app, name, [lead])
    team = parts.by_name(workers, "workers")
    parts.check_rounds(rounds, 3)
    check_seconds(timeout or 0, "timeout")
    caught = parts.catch()

    def brief(briefing: Briefing) -> Outcome:
        return handoff(lead, briefing, then=chosen, keep=briefing)

    def attempt(job: Assign) -> Outcome:
        # By address, so that an input that does not fit is the worker's failure, which the lead gets to see.
        # In a gather, so that a value arrives inside a list and is never taken for a failure.
        return gather([handoff(address_of(team[job.worker]), job.input)], timeout=timeout, on_error=caught)

    @parts.reader(again=brief)
    async def chosen(said: Any, kept: Briefing) -> Outcome | Result:
        choice = read(said, Assign | list[Assign] | Finish, lead)
        if isinstance(choice, Finish):
            return Result(value=choice.value, ended="done", rounds=kept.round - 1)
        if not (jobs := choice if isinstance(choice, list) else [choice]):
            raise Fail(f"{name_of(lead)} assigned nothing. To end, return Finish(value=...).")
        if not kept.rounds_left:
            return Result(value=kept.reports, ended="limit", rounds=rounds)
        for job in jobs:
            pick(job.worker, team, lead)
        return gather([attempt(job) for job in jobs], then=reported, keep=(kept, jobs))

    @parts.step
    async def reported(ends: list[tuple[Any] | Failure], kept: tuple[Briefing, list[Assign]]) -> Outcome:
        briefing, jobs = kept
        for job, end in zip(jobs, ends, strict=True):
            value, failure = (None, end) if isinstance(end, Failure) else (end[0], None)
            briefing.reports.append(Report(worker=job.worker, input=job.input, value=value, failure=failure))
        briefing.round += 1
        briefing.rounds_left -= 1
        return brief(briefing)

    async def start(goal: Any) -> Outcome:
        return brief(Briefing(goal=goal, workers=describe(team), rounds_left=rounds))

    return parts.entry(start, input_of(lead, "goal"), about)
