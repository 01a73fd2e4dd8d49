"""Swarm: peers hand a conversation with a customer among themselves, with nobody in charge."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel

from wayline.agents.agent import Agent, Outcome
from wayline.agents.app import App
from wayline.agents.errors import Failure
from wayline.agents.outcomes import ask, gather, handoff, receive
from wayline.core.limits import check_seconds
from wayline.patterns.parts import Parts, describe, pick, read
from wayline.patterns.shared import Choice, Result, Turn

CUSTOMER = "customer"


class Conversation(BaseModel):
    """A peer's input."""

    turns: list[Turn]
    peers: dict[str, str]
    """Each peer's name and docstring."""
    active: str
    round: int = 1
    """How many times the customer has written."""
    transfers: int = 0
    """Since the customer last wrote."""
    note: str = ""
    """From the peer that made the last transfer. The customer does not see it."""

    @property
    def message(self) -> Any:
        """What the customer last wrote."""
        return next(turn.said for turn in reversed(self.turns) if turn.speaker == CUSTOMER)


class Reply(Choice):
    say: Any
    done: bool = False


class Transfer(Choice):
    to: str
    note: str = ""


def swarm(
    app: App,
    name: str,
    *,
    peers: Sequence[Agent[Conversation] | str],
    deliver: Agent[Turn] | str | None = None,
    rounds: int = 50,
    transfers: int = 5,
    timeout: float | None = None,
    asking: bool = False,
    about: str = "",
) -> Agent[Any]:
    """The input is the customer's first message, for the first peer. A peer returns a `Reply` or a `Transfer`.

    `deliver` gets each reply. The customer writes with messages, or with `asking` by answering each reply as a
    question, and has `timeout` seconds to do so. The result's value is the turns.
    """
    parts = Parts(app, name, [deliver])
    team = parts.by_name(peers, "peers")
    parts.check_rounds(rounds, 0)
    parts.check_rounds(transfers, 2)
    check_seconds(timeout or 0, "timeout")
    caught = parts.catch()

    def call(talk: Conversation) -> Outcome:
        return handoff(team[talk.active], talk, then=answered, keep=talk)

    def end(talk: Conversation, how: Literal["done", "limit", "timeout"]) -> Result:
        return Result(value=talk.turns, ended=how, rounds=talk.round)

    def listen(talk: Conversation, done: bool) -> Outcome | Result:
        if talk.round >= rounds or (done and asking):
            return end(talk, "done" if done else "limit")
        if done:
            # The None wins at once unless the customer wrote meanwhile, and then the conversation is not over.
            return gather({"message": receive(), "silence": None}, need=1, then=heard, keep=talk)
        wait = ask(talk.turns[-1].said, answer=Any) if asking else receive()
        return gather({"message": wait}, timeout=timeout, on_error=caught, then=heard, keep=talk)

    async def delivered(_: Any, kept: tuple[Conversation, bool]) -> Outcome | Result:
        return listen(*kept)

    after_delivery = parts.step(delivered) if deliver else None

    @parts.reader(again=call)
    async def answered(said: Any, kept: Conversation) -> Outcome | Result:
        choice = read(said, Reply | Transfer, kept.active)
        if isinstance(choice, Transfer):
            pick(choice.to, team, kept.active)
            kept.active, kept.note, kept.transfers = choice.to, choice.note, kept.transfers + 1
            return call(kept) if kept.transfers <= transfers else end(kept, "limit")
        kept.turns.append(Turn(speaker=kept.active, said=choice.say))
        if deliver:
            return handoff(deliver, kept.turns[-1], then=after_delivery, keep=(kept, choice.done))
        return listen(kept, choice.done)

    @parts.step
    async def heard(news: Failure | dict[Literal["message", "silence"], Any], kept: Conversation) -> Outcome | Result:
        if isinstance(news, Failure) or "silence" in news:
            return end(kept, "timeout" if isinstance(news, Failure) else "done")
        kept.turns.append(Turn(speaker=CUSTOMER, said=news["message"]))
        kept.round, kept.transfers, kept.note = kept.round + 1, 0, ""
        return call(kept)

    async def start(message: Any) -> Outcome:
        turns = [Turn(speaker=CUSTOMER, said=message)]
        return call(Conversation(turns=turns, peers=describe(team), active=next(iter(team))))

    return parts.entry(start, Any, about)
