"""Debate, or group chat: speakers take turns over one transcript, and a judge rules after each round."""

from collections.abc import Sequence
from typing import Any, Generic

from pydantic import BaseModel, Field

from wayline.agents.agent import Agent, Outcome
from wayline.agents.app import App
from wayline.agents.outcomes import handoff
from wayline.patterns.parts import Parts, input_of, pick, read
from wayline.patterns.shared import Choice, Goal, Result, Turn


class Transcript(BaseModel, Generic[Goal]):
    """The input of every speaker and of the judge."""

    topic: Goal
    speakers: list[str]
    turns: list[Turn] = []
    round: int = 1


class Ruling(Choice):
    settled: bool
    value: Any = None
    """The answer, or the best one so far."""
    next: list[str] = Field(default_factory=list)
    """Who speaks in the next round, in order. By default, everybody."""


def debate(
    app: App,
    name: str,
    *,
    speakers: Sequence[Agent[Transcript[Goal]] | str],
    judge: Agent[Transcript[Goal]] | str,
    rounds: int = 3,
    about: str = "",
) -> Agent[Goal]:
    """Speakers return what they say, and `judge` a `Ruling`. The result's value is that of the last ruling."""
    parts = Parts(app, name, [judge])
    panel = parts.by_name(speakers, "speakers")
    parts.check_rounds(rounds, 2 * len(panel) + 2)

    def call(transcript: Transcript, queue: list[str]) -> Outcome:
        if queue:
            return handoff(panel[queue[0]], transcript, then=spoke, keep=(transcript, queue))
        return handoff(judge, transcript, then=ruled, keep=transcript)

    @parts.step
    async def spoke(said: Any, kept: tuple[Transcript, list[str]]) -> Outcome:
        transcript, (speaker, *queue) = kept
        transcript.turns.append(Turn(speaker=speaker, said=said))
        return call(transcript, queue)

    @parts.reader(again=lambda transcript: call(transcript, []))
    async def ruled(said: Any, kept: Transcript) -> Outcome | Result:
        ruling: Ruling = read(said, Ruling, judge)
        if ruling.settled or kept.round >= rounds:
            return Result(value=ruling.value, ended="done" if ruling.settled else "limit", rounds=kept.round)
        for speaker in ruling.next:
            pick(speaker, panel, judge)
        kept.round += 1
        return call(kept, ruling.next or kept.speakers)

    async def start(topic: Any) -> Outcome:
        return call(Transcript(topic=topic, speakers=list(panel)), list(panel))

    return parts.entry(start, input_of(judge, "topic"), about)
