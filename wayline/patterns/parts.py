"""What every pattern needs to add its agents to an app."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import wraps
from typing import Any, TypeVar

from pydantic import BaseModel

from wayline.agents.agent import Agent, Outcome
from wayline.agents.app import App
from wayline.agents.contract import Relayed, contract_for
from wayline.agents.errors import Fail, Failure
from wayline.agents.outcomes import Target, address_of
from wayline.agents.runner import current
from wayline.core.errors import Invalid, nearest, shorten
from wayline.core.values import decode
from wayline.encoding import to_json

T = TypeVar("T")
Reader = Callable[[Any, Any], Awaitable[Any]]


class Parts:
    def __init__(self, app: App, name: str, members: Iterable[Target | None]) -> None:
        if not isinstance(app, App) or not isinstance(name, str):
            raise Invalid('A pattern starts with the app and a name, as in sequence(app, "publish", ...). Add them.')
        self.app = app
        self.name = name
        self._check_members(members)

    def check_rounds(self, rounds: int, steps: int) -> None:
        """The pattern's own limit must come before the app's, or its result at the limit would never be given."""
        if type(rounds) is not int or rounds < 1:
            raise Invalid(f"{self.name} has a limit of {rounds!r}. Give a whole number, at least 1.")
        if (longest := rounds * steps + 4) > self.app.limits.chain:
            raise Invalid(
                f"{self.name} may take {longest} steps in a row, over the app's limit of {self.app.limits.chain}. "
                "Lower the pattern's limit, or raise App(max_chain=)."
            )

    def by_name(self, agents: Iterable[Target], role: str) -> dict[str, Target]:
        listed = [] if isinstance(agents, str | Agent) else list(agents)
        self._check_members(listed)
        named = {name_of(agent): agent for agent in listed}
        if not listed or len(named) < len(listed):
            raise Invalid(f"{self.name} needs a list of {role}, with at least one and none twice. Correct the list.")
        return named

    def step(self, function: Callable[..., Any]) -> Agent[Any]:
        """One of the pattern's own agents, which the history shows as `<pattern>-<function>`."""
        return self.app.agent(function, name=f"{self.name}-{function.__name__}")

    def reader(self, again: Callable[[Any], Outcome]) -> Callable[[Reader], Agent[Any]]:
        """A step that acts on a member's choice. If it cannot, it fails, and a retry calls `again(kept)` for another.

        The function must refuse the choice before it builds an outcome or changes `kept`.
        """

        def add(function: Reader) -> Agent[Any]:
            @wraps(function)
            async def step(said: Any, kept: Any) -> Any:
                try:
                    return await function(said, kept)
                except (Fail, Invalid):
                    if (run := current.get()) and run.claim.step.resumed:
                        return again(kept)
                    raise

            return self.step(step)

        return add

    def catch(self) -> Agent[Any]:
        """An `on_error` agent that makes a failure into a value."""

        async def caught(failure: Failure) -> Failure:
            return failure

        return self.step(caught)

    def entry(self, function: Callable[..., Any], annotation: Any, about: str) -> Agent[Any]:
        """The pattern itself, which takes the type that its members expect, so that a wrong input is refused early."""

        @wraps(function)
        async def start(input: Any, **others: Any) -> Any:
            # The pattern carries it as JSON, and each member's own annotation restores it.
            return await function(decode(to_json(input, f"The input of {self.name}")), **others)

        parameter = next(iter(inspect.signature(function).parameters))
        start.__annotations__ = {parameter: Relayed if annotation is Any else annotation}
        start.__doc__ = about
        return self.app.agent(start, name=self.name)

    def _check_members(self, members: Iterable[Target | None]) -> None:
        for member in filter(None, members):
            name = name_of(member)
            if isinstance(member, Agent) and member.signature.needs_kept:
                raise Invalid(f"{name} needs `kept`, and {self.name} keeps nothing for it. Use only its input.")


def name_of(agent: Target) -> str:
    return address_of(agent).partition("@")[0]


def describe(agents: Mapping[str, Target]) -> dict[str, str]:
    return {name: agent.spec().description if isinstance(agent, Agent) else "" for name, agent in agents.items()}


def input_of(agent: Target, field: str = "") -> Any:
    """The annotation of an agent's input, or of one field of it."""
    annotation = agent.input.annotation if isinstance(agent, Agent) else Any
    if not field or annotation is Any:
        return annotation
    if not (inspect.isclass(annotation) and issubclass(annotation, BaseModel) and field in annotation.model_fields):
        return Any
    inner = annotation.model_fields[field].annotation
    return Any if isinstance(inner, TypeVar) else inner


def read(value: Any, annotation: Any, author: Target) -> Any:
    """A member's value as the pattern needs it. If it does not fit, the error names the member."""
    owner = f"The value of {name_of(author)}"
    return contract_for(annotation, owner).load(to_json(value, owner))


def pick(name: str, among: Mapping[str, T], chooser: Target) -> T:
    if name not in among:
        remedy = nearest(name, among) or " Choose one of those."
        raise Fail(f"{name_of(chooser)} chose {shorten(name, 100)!r}, which is none of {', '.join(among)}.{remedy}")
    return among[name]
