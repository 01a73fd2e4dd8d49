"""An app: the agents that one worker process can run, and what they share."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import Any, Concatenate, Generic, Protocol, TypedDict, TypeVar, Unpack, overload

from wayline.agents.agent import Agent
from wayline.agents.breaker import Breaker
from wayline.agents.errors import Classifier, RetryPolicy
from wayline.agents.limit import Key, Limit
from wayline.agents.outcomes import Target, address_of
from wayline.agents.sources import Source
from wayline.agents.subscribers import Kind, Start, Subscriber, check_subscription
from wayline.core.errors import Invalid, nearest
from wayline.core.limits import Limits

T = TypeVar("T")
_DEFAULT = Limits()


class AgentOptions(TypedDict, total=False):
    name: str
    """By default, the function's."""
    concurrency: int
    """Steps in flight per worker process: by default 2,000 for `async def`, and 256 threads for `def`."""
    timeout: float
    """Seconds that one attempt may run: by default the app's `step_timeout`."""
    retry: RetryPolicy
    version: int
    """The version of the input's type."""
    capabilities: Sequence[str]
    """Names that a handoff or a submit may use in place of the agent's own."""
    pure: bool
    """It has no outside effects, so it may be run as a shadow."""
    hands_to: Sequence[Agent[Any] | str]
    """The only agents and capabilities that its outcomes may name. By default, any."""
    uses: Sequence[Limit]
    """Limits that each step takes, all together, before it starts."""
    breaker: Breaker | None


class AgentDecorator(Protocol):
    def __call__(self, function: Callable[Concatenate[T, ...], Any], /) -> Agent[T]: ...


class Lifespan(Generic[T]):
    """A generator function that runs up to its `yield` when a worker starts, and on from there when it stops."""

    def __init__(self, function: Callable[[], AsyncIterator[T] | Iterator[T]]) -> None:
        if not inspect.isasyncgenfunction(function) and not inspect.isgeneratorfunction(function):
            raise Invalid(f"The lifespan {function.__name__} has no `yield`. Set up, yield once, then clean up.")
        self.function: Any = function

    async def enter(self, stack: AsyncExitStack) -> T:
        value: T
        if inspect.isasyncgenfunction(self.function):
            value = await stack.enter_async_context(asynccontextmanager(self.function)())
        else:
            value = stack.enter_context(contextmanager(self.function)())
        return value


class App:
    def __init__(
        self,
        *,
        max_chain: int = _DEFAULT.chain,
        max_steps: int = _DEFAULT.steps,
        window: int = _DEFAULT.window,
        step_timeout: float = 1800.0,
    ) -> None:
        if min(max_chain, max_steps, window) < 1:
            raise Invalid("max_chain, max_steps and window must each be at least 1.")
        self.limits = Limits(max_chain, max_steps, window)
        self.step_timeout = step_timeout
        self.agents: dict[str, Agent[Any]] = {}
        self.lifespans: list[Lifespan[Any]] = []
        self.shared: dict[str, Limit] = {}
        self.classifiers: list[Classifier] = []
        self.subscribers: list[Subscriber] = []
        self.sources: list[Source] = []

    @overload
    def agent(self, function: Callable[Concatenate[T, ...], Any], /, **options: Unpack[AgentOptions]) -> Agent[T]: ...
    @overload
    def agent(self, /, **options: Unpack[AgentOptions]) -> AgentDecorator: ...
    def agent(self, function: Callable[..., Any] | None = None, /, **options: Unpack[AgentOptions]) -> Any:
        """Make a function an agent: `@app.agent`, or `@app.agent(concurrency=200)`."""
        for option in options.keys() - AgentOptions.__annotations__.keys():
            raise Invalid(f"{option}= is not an option of an agent.{nearest(option, AgentOptions.__annotations__)}")
        if function is None:
            return lambda function: self.agent(function, **options)
        if not callable(function):
            raise Invalid(f"@app.agent got {function!r} in place of a function. To name an agent, pass name=.")
        options.setdefault("timeout", self.step_timeout)
        agent: Agent[Any] = Agent(function, **options)
        if agent.name in self.agents:
            raise Invalid(f"Two agents are named {agent.name}. Rename one, or give it another name=.")
        self.agents[agent.name] = agent
        return agent

    def on(
        self, *types: Kind, agent: Target | Sequence[Target] = (), start: Start = "now", **options: Unpack[AgentOptions]
    ) -> AgentDecorator:
        """Make a function an agent that gets a task for each `Event` of these types, of `agent` or of any."""
        check_subscription(types, start)
        watched = agent if isinstance(agent, Sequence) and not isinstance(agent, str) else [agent]
        causes = frozenset(address_of(cause).partition("@")[0] for cause in watched)

        def subscribe(function: Callable[..., Any], /) -> Agent[Any]:
            made: Agent[Any] = function if isinstance(function, Agent) else self.agent(function, **options)
            if any(other.agent == made.name for other in self.subscribers):
                raise Invalid(f"{made.name} subscribes twice. Give one @app.on all its types of event.")
            self.subscribers.append(Subscriber(made.name, made.address, types, causes, start))
            return made

        return subscribe

    def source(self, topic: str, agent: Target) -> None:
        """Start a task of `agent` for each record of a Kafka topic. The record's value, as JSON, is the input."""
        address = address_of(agent)
        source = Source(topic, address.partition("@")[0], address)
        if any((other.topic, other.agent) == (topic, source.agent) for other in self.sources):
            raise Invalid(f"{topic} is a source of {source.agent} twice. Remove one of the two.")
        self.sources.append(source)

    def limit(self, name: str, *, slots: int | None = None, rate: str | None = None, key: Key | None = None) -> Limit:
        """Bound the steps that run at once, or start per period, across all workers. Give it to agents in `uses=`.

        With `key`, a field of the input or a function of it, each key has a limit of its own.
        """
        made = Limit(name, slots, rate, key)
        if self.shared.setdefault(name, made) is not made:
            raise Invalid(f"Two limits are named {name!r}. Make it once, and give it to each agent that uses it.")
        return made

    def lifespan(self, function: Callable[[], AsyncIterator[T] | Iterator[T]]) -> Lifespan[T]:
        """Open a client or load a model once per worker. Steps get what it yields from `ctx.use(it)`."""
        self.lifespans.append(hook := Lifespan(function))
        return hook

    def classify(self, classifier: Classifier) -> Classifier:
        """Sort exceptions: return "transient", "business", "critical" or a `Retry`, or None to pass."""
        self.classifiers.append(classifier)
        return classifier

    def select(self, names: list[str] | None = None) -> dict[str, Agent[Any]]:
        """The named agents, or all, each checked in full."""
        for name in names or ():
            if name not in self.agents:
                raise Invalid(
                    f"The app has no agent {name!r}; it has {', '.join(self.agents)}.{nearest(name, self.agents)}"
                )
        chosen = {name: self.agents[name] for name in names or self.agents}
        if not chosen:
            raise Invalid("The app has no agents. Put @app.agent on a function.")
        for agent in chosen.values():
            agent.spec()
        return chosen

    @asynccontextmanager
    async def started(self) -> AsyncIterator[dict[Lifespan[Any], Any]]:
        """Enter every lifespan in order, and leave them in reverse."""
        async with AsyncExitStack() as stack:
            yield {hook: await hook.enter(stack) for hook in self.lifespans}
