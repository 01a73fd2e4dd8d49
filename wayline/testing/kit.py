"""`Kit`: the methods of `Client`, answered in this process."""

import asyncio
import atexit
import shutil
import tempfile
import weakref
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from datetime import datetime
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec

from wayline.agents.agent import Agent
from wayline.agents.app import App, Lifespan
from wayline.blobs.store import spare_stores
from wayline.core.commands import Answer, Cancel, Command, Delete, Fork, Handoff, Resume, Send, SetBudget, Submit
from wayline.core.errors import Invalid
from wayline.core.history import at_step
from wayline.core.limits import check_id, check_ids, check_seconds
from wayline.core.state import Budget, Join
from wayline.core.values import NOTHING, decode, digest
from wayline.core.views import TaskList, TaskView
from wayline.core.where import duration
from wayline.encoding import to_json
from wayline.testing.cast import Cast
from wayline.testing.clock import VirtualLoop
from wayline.testing.script import Answers, Script
from wayline.testing.world import Stuck, World

T = TypeVar("T")
Id = str | int
_SAME: Any = object()


class Kit:
    """Runs apps on a virtual clock. Steps run only inside `run`, `wait` and `advance`. No method needs `await`.

    `replace` maps agents (or their names) to stand-in functions, and lifespans to the values that they should yield.
    `seed` picks an order for parallel steps. With `crash`, each step's worker dies once, just after the function.
    """

    def __init__(
        self,
        app: App,
        *apps: App,
        replace: Mapping[Any, Any] | None = None,
        seed: int | None = None,
        crash: bool = False,
        patience: float = 60.0,
    ) -> None:
        self._cast = Cast([app, *apps])
        self._loop = VirtualLoop()
        self._world = World(self._cast, self._loop, seed, crash, patience)
        self._store = self._world.store
        self._ids = count(1)
        self._exits = AsyncExitStack()
        self._close = weakref.finalize(self, _close, self._loop, self._exits, self._world)
        for target, stand_in in (replace or {}).items():
            self.replace(target, stand_in)
        _drive(self._loop, self._start())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the steps in flight and leave the lifespans."""
        self._close()

    @property
    def elapsed(self) -> float:
        """Virtual seconds since the kit was made."""
        return round(self._loop.time(), 5)

    def replace(self, target: Agent[Any] | Lifespan[Any] | str, stand_in: Any) -> None:
        """From now on, run a function in place of an agent, or give steps a value in place of a lifespan's."""
        if isinstance(target, Lifespan):
            self._world.host.resources[target] = stand_in
        else:
            self._cast.replace(target, stand_in)

    def apply_routes(self, text: str) -> None:
        """Route as this routes file says. Its checks and shadows are not run."""
        self._cast.apply_routes(text)

    def submit(
        self,
        agent: Agent[Any] | str,
        input: Any,
        *,
        id: Id | None = None,
        delay: float = 0.0,
        deadline: float | datetime | None = None,
        budget: Mapping[str, float] | None = None,
        traceparent: str | None = None,
        answers: Answers = (),
        messages: Iterable[Any] = (),
    ) -> TaskView:
        """Start a task. `answers` go to its questions as they are asked, and `messages` to it as it waits for them."""
        name, data, id = agent if isinstance(agent, str) else agent.address, to_json(input, "input"), self._id(id)
        at = deadline.timestamp() if isinstance(deadline, datetime) else None
        join = Join(timeout=check_seconds(deadline, "deadline")) if isinstance(deadline, int | float) else None
        plan = Handoff(self._cast.address(name, decode(data), id), data, check_seconds(delay, "delay"), join=join)
        request = _fingerprint(name, decode(data), delay, deadline, budget)
        self._world.scripts.setdefault(id, Script(answers, messages))
        return self._act(Submit(plan, request, at, _budget(budget) if budget else None, traceparent or "", task=id))

    def submit_many(self, tasks: Iterable[Mapping[str, Any]]) -> list[TaskView]:
        return [self.submit(**task) for task in tasks]

    def run(self, agent: Agent[Any] | str, input: Any, **options: Any) -> TaskView:
        """`submit`, then `wait`."""
        return self.wait(self.submit(agent, input, **options).id)

    def wait(self, id: Id, timeout: float | None = None) -> TaskView:
        """Run until the task has ended or waits for a person. Raises `Stuck`, or `TimeoutError` in virtual time."""
        task = self._store.task(check_id(id))
        if cause := self._run(lambda: task.head.status != "running", timeout):
            raise Stuck(self._report(task.head.id, cause))
        if task.head.status == "running":
            raise TimeoutError(self._report(task.head.id, "the timeout has passed"))
        return self._view(id)

    def wait_many(self, ids: Iterable[Id], timeout: float | None = None) -> list[TaskView]:
        end = None if timeout is None else self.elapsed + timeout
        return [self.wait(id, None if end is None else max(end - self.elapsed, 0)) for id in check_ids(ids)]

    def advance(self, seconds: float = 0.0) -> None:
        """Move the clock on, and run all that comes due on the way."""
        if cause := self._run(lambda: False, seconds):
            raise Stuck(f"The clock could not be moved on by {duration(seconds)}: {cause}.")

    def get(self, id: Id) -> TaskView:
        view = self._view(id)
        heads = (task.head for task in reversed(self._store.tasks.values()))
        view.forks = [head.id for head in heads if head.origin and not head.origin.seq and head.origin.task == view.id]
        return view

    def tasks(self, *, status: str | None = None, agent: str | None = None) -> TaskList:
        """Every task, newest first."""
        heads = [task.head for task in reversed(self._store.tasks.values()) if task.head.status != "deleted"]
        return TaskList([self._view(h.id) for h in heads if status in (None, h.status) and agent in (None, h.agent)])

    def events(self, id: Id, *, after: int = 0) -> Iterator[dict[str, Any]]:
        return map(decode, self._history(id)[after:])

    def chunks(self, id: Id) -> list[Any]:
        """What the task's steps have emitted, on every attempt, in order."""
        return [decode(chunk.chunk) for chunk in self._world.host.chunks if chunk.task == check_id(id)]

    def route(self, id: Id) -> list[str]:
        """The agents whose steps have settled, in that order."""
        return [event["agent"] for event in self.events(id) if event["type"] == "step_settled"]

    def answer(self, id: Id, step: int, answer: Any) -> TaskView:
        return self._act(Answer(step, to_json(answer, "answer"), task=check_id(id)))

    def send(self, id: Id, body: Any, *, message_id: Id | None = None) -> TaskView:
        message = Send(to_json(body, "body"), None if message_id is None else check_id(message_id), task=check_id(id))
        view = self._act(message)
        view.state = {}
        return view

    def cancel(self, id: Id) -> TaskView:
        return self._act(Cancel(task=check_id(id)))

    def retry(self, id: Id) -> TaskView:
        return self._act(Resume(task=check_id(id)))

    def fork(self, id: Id, step: int, input: Any = _SAME, *, fork_id: Id | None = None) -> TaskView:
        source = at_step(check_id(id), self._history(id), step)
        data = NOTHING if input is _SAME else to_json(input, "input")
        if data and (chosen := source.step(step)) and chosen.agent in self._cast.roles:
            self._cast.address(f"{chosen.agent}@{chosen.version}", decode(data), source.head.id)
        request = _fingerprint(str(id), step, bool(data), decode(data) if data else None)
        return self._act(Fork(source, step, request, data, task=self._id(fork_id)))

    def set_budget(self, id: Id, *, tokens: int | None = None, cost: float | None = None) -> TaskView:
        return self._act(SetBudget(_budget({"tokens": tokens, "cost": cost}), task=check_id(id)))

    def delete(self, id: Id) -> None:
        self._store.execute(Delete(task=check_id(id)))

    async def _start(self) -> None:
        spare_stores.append(_blob_folder)
        self._exits.callback(spare_stores.pop)
        resources = self._world.host.resources
        for hook in (hook for app in self._cast.apps for hook in app.lifespans if hook not in resources):
            resources[hook] = await hook.enter(self._exits)

    def _run(self, done: Callable[[], bool], seconds: float | None) -> str | None:
        if not self._close.alive:
            raise Invalid("The kit is closed. Use it inside its `with` block.")
        over: list[bool] = [True] if seconds == 0 else []
        timer = self._loop.call_later(check_seconds(seconds, "seconds"), over.append, True) if seconds else None
        try:
            return _drive(self._loop, self._world.run_until(lambda: bool(over) or done()))
        finally:
            if timer:
                timer.cancel()

    def _act(self, command: Command) -> TaskView:
        self._store.execute(command)
        return self._view(command.task)

    def _view(self, id: Id) -> TaskView:
        return self._store.view(check_id(id), self._world.gate.waits())

    def _history(self, id: Id) -> list[bytes]:
        return self._store.bodies[self._store.task(check_id(id)).head.id]

    def _id(self, id: Id | None) -> str:
        """Ids are counted, not random, so that a run can be repeated."""
        if id is not None:
            return check_id(id)
        return next(made for number in self._ids if (made := f"task-{number}") not in self._store.tasks)

    def _report(self, id: str, cause: str) -> str:
        task = self.get(id)
        lines = [f"Task {id!r} is still running after {duration(self.elapsed)}, and {cause}.", f"It is {task.where}."]
        for step in task.steps[:20]:
            lines.append(f"  step {step.step}: {step.agent or 'a person'}, {step.state}. {step.note or ''}".rstrip())
        for name in sorted({step.agent for step in task.steps if step.agent} - self._cast.roles.keys()):
            try:
                self._cast.agent(name)
            except Invalid as unknown:
                lines.append(str(unknown))
        return "\n".join(lines)


@cache
def _blob_folder() -> str:
    """One for the process, so that a blob is the same value in every kit."""
    folder = tempfile.mkdtemp(prefix="wayline-kit-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder).as_uri()


def _fingerprint(*parts: Any) -> str:
    return digest(msgspec.json.encode(parts, order="deterministic"))


def _budget(limits: Mapping[str, Any]) -> Budget:
    try:
        return msgspec.convert(limits, Budget)
    except msgspec.ValidationError as error:
        raise Invalid(f"The budget cannot be used: {error}. Give tokens, cost or both.", "budget") from None


def _drive(loop: VirtualLoop, work: Coroutine[Any, Any, T]) -> T:
    if asyncio._get_running_loop() is None:
        return loop.run_until_complete(work)
    # A thread can run only one loop, and an async test is using this thread's.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(loop.run_until_complete, work).result()


def _close(loop: VirtualLoop, exits: AsyncExitStack, world: World) -> None:
    async def stop() -> None:
        world.stop()
        await loop.quiet()
        await exits.aclose()
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        await loop.quiet()
        await loop.shutdown_asyncgens()

    try:
        _drive(loop, stop())
    finally:
        loop.close()
