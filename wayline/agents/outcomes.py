"""What a step can return, other than a value."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, TypedDict, TypeVar, Unpack

from msgspec import Raw

from wayline.agents.agent import Agent, Outcome
from wayline.agents.contract import contract_for
from wayline.agents.errors import Failure
from wayline.core.commands import Ask, Gather, Handoff, Plan, Receive, Value
from wayline.core.errors import Invalid, TooLarge, nearest
from wayline.core.limits import BRANCHES, check_seconds, split_address
from wayline.core.state import Join
from wayline.core.values import NOTHING, decode
from wayline.encoding import to_json

T = TypeVar("T")
Target = Agent[Any] | str

unreturned: ContextVar[set[Outcome] | None] = ContextVar("wayline_unreturned", default=None)
"""The outcomes that the running step has built and not yet put inside another."""


class Options(TypedDict, total=False):
    """What every outcome takes."""

    then: Target | Sequence[Target] | None
    """Who gets the value: an agent, or several in order."""
    on_error: Target | None
    """Gets a `Failure` if the work fails. Its value stands in for the work's."""
    timeout: float | None
    """Seconds after which the work has failed."""
    keep: Any
    """Data for the `kept` parameter of those agents."""


def handoff(agent: Agent[T] | str, input: T, *, delay: float = 0.0, **options: Unpack[Options]) -> Outcome:
    """`agent` takes over, after `delay` seconds."""
    name = address_of(agent)
    data = agent.input.dump(input) if isinstance(agent, Agent) else to_json(input, f"The input of {name}")
    join, keep = _join(options)
    return _built(Handoff(name, data, check_seconds(delay, "delay") if delay else 0.0, join=join, keep=keep))


def gather(
    branches: Sequence[Any] | Mapping[str, Any], *, need: int | None = None, **options: Unpack[Options]
) -> Outcome:
    """Run outcomes in parallel. The value is theirs, in the same shape; with `need`, just the first that many."""
    if isinstance(branches, str | bytes) or not isinstance(branches, Sequence | Mapping):
        raise Invalid(f"gather got a {type(branches).__name__}. Give it a list or a dict of outcomes.")
    if len(branches) > BRANCHES:
        raise TooLarge(f"gather got {len(branches):,} branches, over the limit of {BRANCHES:,}. Nest several gathers.")
    if need is not None and not (type(need) is int and 1 <= need <= len(branches)):
        raise Invalid(f"gather got need={need!r} for {len(branches)} branches. Give a number from 1 to that many.")
    keys = list(branches) if isinstance(branches, Mapping) else None
    if keys:
        if not all(type(key) is str for key in keys):
            raise Invalid("gather got a dict with keys that are not strings. Use strings, or a list.")
        to_json(keys, "The keys of gather")
    plans = [plan_of(branch) for branch in (branches.values() if isinstance(branches, Mapping) else branches)]
    join, keep = _join(options, len(plans), need)
    return _built(Gather(plans, keys, join=join, keep=keep))


def ask(question: Any, *, answer: Any = str, **options: Unpack[Options]) -> Outcome:
    """Wait for a person's answer, which must fit the type `answer`."""
    join, keep = _join(options)
    if isinstance(answer, str | list | tuple | set | dict):
        raise Invalid(f'ask got answer={answer!r}. Give a type, such as bool, a model or Literal["yes", "no"].')
    schema = contract_for(answer, "The answer").schema
    return _built(Ask(to_json(question, "The question"), schema, join=join, keep=keep))


def receive(**options: Unpack[Options]) -> Outcome:
    """Take the oldest message sent to this task, or wait for one."""
    join, keep = _join(options)
    return _built(Receive(join=join, keep=keep))


def plan_of(outcome: Any) -> Plan:
    """Use up an outcome, or a plain value that stands where one could."""
    if not isinstance(outcome, Outcome):
        return Value(to_json(outcome, "A branch's value"))
    if pending := unreturned.get():
        pending.discard(outcome)
    return outcome.plan


def _built(plan: Plan) -> Outcome:
    outcome = Outcome(plan)
    if (pending := unreturned.get()) is not None:
        pending.add(outcome)
    return outcome


def address_of(agent: Target) -> str:
    if isinstance(agent, Agent):
        return agent.address
    if not isinstance(agent, str):
        raise Invalid(f"{agent!r} is not an agent. Put @app.agent on it, or give an agent's name.")
    split_address(agent)
    return agent


def _join(options: Options, size: int | None = None, need: int | None = None) -> tuple[Join | None, Raw]:
    if not options:
        return None if size is None else Join(size=size, need=need), NOTHING
    for option in options.keys() - Options.__annotations__.keys():
        known = Options.__annotations__
        raise Invalid(f"{option}= is not an option here. Use {', '.join(known)}.{nearest(option, known)}")
    then, on_error, timeout = options.get("then"), options.get("on_error"), options.get("timeout")
    agents = [] if then is None else [then] if isinstance(then, str) or not isinstance(then, Sequence) else list(then)
    if isinstance(on_error, Agent) and not _takes_failure(on_error):
        raise Invalid(f"{on_error.name} cannot take a Failure, which on_error= would give it. Annotate its input so.")
    join = Join(
        tuple(map(address_of, agents)),
        "" if on_error is None else address_of(on_error),
        None if timeout is None else check_seconds(timeout, "timeout"),
        size,
        need,
    )
    return (None if join == Join() else join), _keep(options, agents if on_error is None else [*agents, on_error])


@lru_cache(maxsize=1024)
def _takes_failure(agent: Agent[Any]) -> bool:
    """Otherwise the mistake would show only on the day that something fails."""
    schema = decode(agent.input.schema)
    return schema.get("type", "object") == "object" and Failure.model_fields.keys() >= set(schema.get("required", ()))


def _keep(options: Options, takers: list[Target]) -> Raw:
    known = [agent for agent in takers if isinstance(agent, Agent)]
    if "keep" not in options:
        for agent in known:
            if agent.signature.needs_kept:
                raise Invalid(f"{agent.name} has a `kept` parameter, and nothing is kept for it. Pass keep=.")
        return NOTHING
    contracts = [agent.signature.kept for agent in known if agent.signature.kept]
    if not contracts and len(known) == len(takers):
        raise Invalid("keep= has nobody to get it. Name a then= or on_error= agent that has a `kept` parameter.")
    kept = [contract.dump(options["keep"]) for contract in contracts]
    return kept[0] if kept else to_json(options["keep"], "keep")
