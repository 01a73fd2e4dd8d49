"""`ctx`: what a running step can know and do besides returning."""

import asyncio
import inspect
import logging
import threading
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from decimal import Decimal
from functools import cache
from math import isfinite
from typing import Any, Protocol, TypeVar, overload

from msgspec import Raw

from wayline.agents.app import Lifespan
from wayline.agents.calls import Result, fingerprint
from wayline.agents.lock import Lock
from wayline.agents.state import State
from wayline.core.chunks import CHUNK_BYTES, Chunk
from wayline.core.claim import Claim
from wayline.core.commands import Record
from wayline.core.entries import Call
from wayline.core.errors import Invalid, TooLarge
from wayline.core.state import Usage
from wayline.core.values import decode, digest, encode
from wayline.encoding import to_json

T = TypeVar("T")
_counting = threading.Lock()
"""A step may spend and emit from several threads."""
_enclosing: ContextVar[str] = ContextVar("wayline_call", default="")
"""The `once` call that is under way. Those inside it are skipped with it, so they must not be counted among others."""


class Host(Protocol):
    """What a step runs in: a worker, or the test kit."""

    namespace: str
    resources: dict[Lifespan[Any], Any]

    async def record(self, command: Record) -> None:
        """Return once the command is durable. Raises `LeaseLost`."""

    async def recall(self, task: str, call: str) -> Raw | None:
        """The result of a call that was recorded for the whole task."""

    def lock(self, claim: Claim, name: str) -> AbstractAsyncContextManager[int]:
        """Hold a lock for this run, and yield its fencing number."""

    def emit(self, chunk: Chunk) -> None:
        """Pass a chunk on without waiting. It may be called from any thread."""

    def in_thread(self, function: Callable[[], T]) -> Awaitable[T]:
        """Run blocking code, with the caller's context variables."""


class Context:
    def __init__(self, claim: Claim, host: Host) -> None:
        self.task_id = claim.task
        self.step = claim.step.number
        self.agent = claim.step.agent
        self.attempt = claim.step.attempt
        self.state = State(claim.board)
        self.stopping = False
        """True once nobody wants this run's outcome. A thread cannot be interrupted, so `def` agents check this."""
        self.spent: Usage | None = None
        self.emitted = 0
        self.reported = ""
        self._claim = claim
        self._host = host
        self._loop = asyncio.get_running_loop()
        self._occurrences: Counter[str] = Counter()
        self._raised: set[str] = set()
        self._keyed: dict[str, asyncio.Lock] = {}
        self._recalled = False
        self._retracing = bool(claim.calls)
        """The run has waited for nothing yet, so it cannot have paid for anything."""
        if self._retracing:
            # The run starts in the loop's next turn, and whatever it waits for resumes it in a later one.
            self._loop.call_soon(self._loop.call_soon, setattr, self, "_retracing", False)

    def use(self, lifespan: Lifespan[T]) -> T:
        """What an `@app.lifespan` function yielded in this worker."""
        if lifespan not in self._host.resources:
            raise Invalid(f"ctx.use got {lifespan!r}, which is not this app's. Put @app.lifespan on the function.")
        value: T = self._host.resources[lifespan]
        return value

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """`await`, for a `def` agent: `ctx.run(ctx.once(...))`."""
        if asyncio._get_running_loop() is self._loop:
            coroutine.close()
            raise Invalid("ctx.run would block the event loop. In an `async def` agent, use await.")
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def lock(self, name: str) -> Lock:
        """`async with ctx.lock(name) as fence:` holds a lock across all tasks. A `def` agent uses plain `with`."""
        return Lock(self, name)

    def progress(self, value: Any) -> None:
        """Say how far a loop has got. A chain whose progress stands still is stopped as a livelock."""
        self.reported = digest(to_json(value, "ctx.progress"))[:12]

    def emit(self, chunk: Any) -> None:
        """Stream a JSON value to whoever follows the task now. It never waits, and nothing is stored."""
        data = to_json(chunk, "The chunk of ctx.emit")
        if len(data) > CHUNK_BYTES:
            raise TooLarge(f"ctx.emit got {len(data):,} bytes, over the limit of {CHUNK_BYTES:,}. Emit smaller pieces.")
        with _counting:
            if not self.stopping:
                self.emitted += 1
                run = self._claim.step.run
                self._host.emit(Chunk(self.task_id, self.step, self.agent, self.attempt, run, self.emitted, data))

    def spend(self, *, tokens: int = 0, cost: float | Decimal = 0.0) -> None:
        """Add to the task's usage, whether or not this attempt succeeds.

        For a recorded call, use it inside the function or pass `once` a `spend`, so that the call counts only once.
        """
        is_cost = isinstance(cost, int | float | Decimal) and isfinite(cost) and 0 <= cost < 2**53
        if type(tokens) is not int or not 0 <= tokens < 2**53 or not is_cost:
            raise Invalid(
                f"ctx.spend got tokens={tokens!r}, cost={cost!r}. Give an int and a number, neither negative."
            )
        if self._recalled and not _enclosing.get():
            if self._retracing:
                return
            _warn_of_recounting(self.agent)
        with _counting:
            self.spent = (self.spent or Usage()).plus(Usage(tokens, float(cost)))

    def idempotency_key(self, name: str) -> str:
        """A key for an outside effect, which is the same on every attempt of this step and differs for any other."""
        return digest(encode([self._host.namespace, self.task_id, self.step, name]))

    @overload
    async def once(self, name: str, fn: Callable[..., Awaitable[T]], /, *args: Any, **kw: Any) -> T: ...
    @overload
    async def once(self, name: str, fn: Callable[..., T], /, *args: Any, **kw: Any) -> T: ...
    async def once(
        self,
        name: str,
        fn: Callable[..., Any],
        /,
        *args: Any,
        key: Any = None,
        returns: Any = None,
        spend: Callable[[Any], Mapping[str, Any]] | None = None,
        **kw: Any,
    ) -> Any:
        """Call `fn(*args, **kw)` and record its result, or return what an earlier attempt of this step recorded.

        A call is matched by name, arguments and occurrence; with `key`, by name and key, for the whole task.
        The result is restored with the type `returns`, by default `fn`'s return annotation.
        `spend` gives the arguments of `ctx.spend` for a result, and is not called for one that was recorded before.
        """
        if type(name) is not str or not callable(fn):
            raise Invalid(f"ctx.once got {name!r} and {fn!r}. Write ctx.once(name, fn, *args), and do not call fn.")
        if not name.isascii():
            to_json(name, "The name of once")
        result = Result(name, fn, (*args, *kw.values()), returns)

        async def call(step: int, id: str) -> Raw:
            if self._retracing:
                self._retracing = self._recalled = False
            outer = _enclosing.set(id)
            try:
                value = await self._call(fn, args, kw)
                try:
                    if spend:
                        self.spend(**spend(value))
                finally:
                    # The call has been paid for, so it is counted if it cannot be recorded, and the other way round.
                    data = result.dump(value)
                    await self._host.record(self.record(Call(step, id, name, data)))
                return data
            except BaseException:
                # The call that tries this one again takes its place, and so is the one that a later attempt finds.
                self._raised.add(id)
                raise
            finally:
                _enclosing.reset(outer)

        if key is None:
            id = self._occurrence(fingerprint([_enclosing.get(), name, args, kw]))
            self._recalled |= id in self._claim.calls
            return result.load(self._claim.calls.get(id) or await call(self.step, id))
        id = fingerprint([name, decode(to_json(key, f"The key of once({name!r})"))])
        async with self._keyed.setdefault(id, asyncio.Lock()):
            if (found := await self._host.recall(self.task_id, id)) is None:
                own = await call(0, id)
                # A parallel step may have recorded first, and then its result is the one.
                found = await self._host.recall(self.task_id, id) or own
            else:
                self._recalled, self._retracing = True, False
        return result.load(found)

    def record(self, call: Call | None = None) -> Record:
        return Record(self.step, self._claim.token, self.spent, call=call, task=self.task_id)

    def _occurrence(self, identity: str) -> str:
        if id := min((id for id in self._raised if id.startswith(identity)), default=""):
            self._raised.remove(id)
            return id
        self._occurrences[identity] += 1
        return f"{identity}.{self._occurrences[identity]}"

    async def _call(self, fn: Callable[..., Any], args: tuple[Any, ...], kw: dict[str, Any]) -> Any:
        if self.stopping:
            raise asyncio.CancelledError
        value = (
            fn(*args, **kw) if inspect.iscoroutinefunction(fn) else await self._host.in_thread(lambda: fn(*args, **kw))
        )
        return await value if inspect.isawaitable(value) else value


@cache
def _warn_of_recounting(agent: str) -> None:
    logging.getLogger("wayline").warning(
        "%s called ctx.spend after ctx.once had given back a recorded call. If it was for that call, the call is "
        "counted twice: spend inside the function, or pass once a spend=.",
        agent,
    )
