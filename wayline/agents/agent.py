"""An agent: a named function, with the contracts that its annotations state."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from types import UnionType
from typing import Any, Generic, TypeVar, Union, get_args, get_origin, get_type_hints

from msgspec import Raw

from wayline.agents.breaker import Breaker
from wayline.agents.contract import Contract
from wayline.agents.errors import RetryPolicy
from wayline.agents.limit import Limit
from wayline.agents.upgrades import Upgrade, upgraded
from wayline.core.commands import Handoff, Plan
from wayline.core.errors import Invalid
from wayline.core.limits import check_agent_name, check_seconds
from wayline.core.registry import AgentSpec
from wayline.core.values import NOTHING
from wayline.encoding import Unstorable

In = TypeVar("In", contravariant=True)
_DEFAULT_BREAKER = Breaker()
F = TypeVar("F", bound=Callable[[Any], Any])


class Outcome(Unstorable):
    """What happens next. Made by `handoff`, `gather`, `ask` and `receive`, and of no effect until it is returned."""

    __slots__ = ("plan",)
    advice = "Return it by itself, or return several inside gather(...)."

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def __repr__(self) -> str:
        target = self.plan.agent + ", " if isinstance(self.plan, Handoff) else ""
        return f"{type(self.plan).__name__.lower()}({target}...)"


@dataclass(frozen=True, slots=True)
class Signature:
    input: Contract
    output: Contract | None
    """None if the function may return only outcomes."""
    kept: Contract | None
    needs_kept: bool
    takes_ctx: bool


class UndefinedName(Invalid):
    """An annotation names a type that does not exist, or not yet."""


class Agent(Unstorable, Generic[In]):
    advice = "Hand work to it with handoff(agent, input), or pass its .name."

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        concurrency: int | None = None,
        timeout: float = 1800.0,
        retry: RetryPolicy | None = None,
        version: int = 1,
        capabilities: Sequence[str] = (),
        pure: bool = False,
        hands_to: "Sequence[Agent[Any] | str] | None" = None,
        uses: Sequence[Limit] = (),
        breaker: Breaker | None = _DEFAULT_BREAKER,
    ) -> None:
        self.function = function
        self.name = check_agent_name(name or str(getattr(function, "__name__", function)))
        self.is_async = inspect.iscoroutinefunction(_code_of(function))
        self.concurrency = (2000 if self.is_async else 256) if concurrency is None else concurrency
        self.timeout = check_seconds(timeout, "timeout")
        self.retry = retry or RetryPolicy()
        self.version = version
        self.address = self.name if version == 1 else f"{self.name}@{version}"
        self.capabilities = _names(capabilities, "capabilities")
        self.pure = pure
        self.hands_to = None if hands_to is None else _names(hands_to, "hands_to")
        if not isinstance(uses, list | tuple) or not all(isinstance(each, Limit) for each in uses):
            raise Invalid(f'uses={uses!r} is not a list of limits. Write uses=[gpu], with gpu = app.limit("gpu", ...).')
        if not isinstance(breaker, Breaker | None):
            raise Invalid(f"breaker={breaker!r} is not a breaker. Give Breaker(...), or None for none.")
        self.uses, self.breaker = tuple(uses), breaker
        self.upgrades: dict[int, Upgrade] = {}
        self.__doc__ = function.__doc__
        if self.concurrency < 1 or version < 1 or not self.timeout:
            raise Invalid(f"Agent {self.name} has a concurrency, version or timeout of 0 or less. Give positive ones.")
        # A type that is defined further down the file is looked for again when the app starts.
        with suppress(UndefinedName):
            self.spec()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the function itself, as a unit test might. No step is made."""
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<agent {self.name}>"

    @cached_property
    def input(self) -> Contract:
        return self.signature.input

    @cached_property
    def signature(self) -> Signature:
        return _read_signature(self.function, self.name)

    def upgrade(self, version: int) -> Callable[[F], F]:
        """Decorates a function that takes an input of `version` and returns it in the next form."""
        if type(version) is not int or not 1 <= version < self.version:
            raise Invalid(
                f"{self.name} is in version {self.version}, and an upgrade is from a version below that. "
                f"Write @app.agent(version=2) on the agent and @{self.name}.upgrade(1) on the function."
            )

        def add(function: F) -> F:
            if version in self.upgrades:
                raise Invalid(f"{self.name} has two upgrades from version {version}. Remove one.")
            self.upgrades[version] = Upgrade(function, f"Version {version} of the input of {self.name}")
            return function

        return add

    def read(self, data: Raw, version: int) -> Any:
        """A step's input, as the function takes it."""
        if version > self.version:
            raise Invalid(
                f"The input is version {version}, and {self.name} is version {self.version}. Raise its version=."
            )
        return upgraded(data, version, self.upgrades, self.input) if self.upgrades else self.input.load(data)

    def spec(self) -> AgentSpec:
        output, kept = self.signature.output, self.signature.kept
        if kept:
            _ = kept.schema  # Only a type that can be stored has one.
        return AgentSpec(
            self.name,
            self.version,
            self.input.schema,
            self.retry.attempts,
            inspect.cleandoc(self.__doc__ or ""),
            output.schema if output else NOTHING,
            self.capabilities,
            self.pure,
            self.hands_to,
            {version: upgrade.input.schema for version, upgrade in self.upgrades.items()},
            bool(self.uses),
        )


def _names(given: Sequence[Agent[Any] | str], option: str) -> tuple[str, ...]:
    if not isinstance(given, list | tuple) or not all(isinstance(each, Agent | str) for each in given):
        raise Invalid(f'{option}={given!r} is not a list of names. Write it as {option}=["summarise"].')
    return tuple(each.name if isinstance(each, Agent) else check_agent_name(each) for each in given)


def _code_of(function: Any) -> Any:
    """The function behind a partial or a callable object."""
    while isinstance(function, partial):
        function = function.func
    return function if inspect.isroutine(function) or inspect.isclass(function) else function.__call__


def _read_signature(function: Callable[..., Any], name: str) -> Signature:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise Invalid(f"Agent {name} is a generator. Return its outcome, and stream with ctx.emit.")
    parameters = iter(inspect.signature(function).parameters.values())
    first = next(parameters, None)
    if first is None or first.name in ("ctx", "kept") or first.kind is first.KEYWORD_ONLY:
        raise Invalid(f"Agent {name} has no input. Make the input its first parameter, before `ctx` and `kept`.")
    others = {parameter.name: parameter for parameter in parameters}
    for other in others.values():
        if other.name in ("ctx", "kept") and other.kind is other.POSITIONAL_ONLY:
            raise Invalid(f"Agent {name} is given `{other.name}` by name. Put the `/` before it.")
        variadic = other.kind in (other.VAR_KEYWORD, other.VAR_POSITIONAL)
        if other.name not in ("ctx", "kept") and other.default is other.empty and not variadic:
            raise Invalid(
                f"Agent {name} has a parameter `{other.name}` that nothing would fill. An agent takes one input, "
                "and may take `ctx` and `kept`; put several values in one model."
            )
    try:
        hints = get_type_hints(_code_of(function), include_extras=True)
    except NameError as error:
        raise UndefinedName(
            f"An annotation of agent {name}: {error}. Define it at the top level of the file."
        ) from None
    returned = hints.get("return", Any)
    options = get_args(returned) if get_origin(returned) in (Union, UnionType) else (returned,)
    values = tuple(option for option in options if option is not Outcome)
    return Signature(
        Contract(hints.get(first.name, Any), f"The input of {name}"),
        Contract(Union[values], f"The value of {name}") if values else None,  # noqa: UP007
        Contract(hints.get("kept", Any), f"`kept` of {name}") if "kept" in others else None,
        "kept" in others and others["kept"].default is inspect.Parameter.empty,
        "ctx" in others,
    )
