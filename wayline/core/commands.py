"""What can be asked of a task, and the plans that a step's outcome becomes."""

from typing import Literal

from msgspec import Raw, Struct

from wayline.core.entries import Call
from wayline.core.limits import Limits
from wayline.core.routes import Routing
from wayline.core.state import Budget, Fault, Join, Origin, Usage
from wayline.core.task import Task
from wayline.core.values import NOTHING


class Env(Struct, frozen=True):
    """What a decision may know of the world outside its task."""

    now: float
    routing: Routing = {}


class Value(Struct, gc=False):
    value: Raw


class Planned(Struct, kw_only=True, gc=False):
    join: Join | None = None
    keep: Raw = NOTHING


class Handoff(Planned):
    agent: str
    """A name, with `@version` after it if the input is not in version 1."""
    input: Raw
    delay: float = 0.0


class Gather(Planned):
    branches: list["Plan"]
    keys: list[str] | None = None


class Ask(Planned):
    question: Raw
    schema: Raw


class Receive(Planned):
    pass


Plan = Value | Handoff | Gather | Ask | Receive


class Write(Struct, gc=False):
    op: Literal["set", "append", "add"]
    name: str
    value: Raw


class Command(Struct, kw_only=True, gc=False):
    task: str
    by: str = ""


class Submit(Command):
    plan: Handoff
    request: str
    deadline: float | None = None
    """The time at which the task has failed, unless it has ended."""
    budget: Budget | None = None
    traceparent: str = ""
    origin: Origin | None = None
    fault: Fault | None = None
    """The input is known to be bad: the task is made, so that it can be seen, and fails at once."""


class Fork(Command):
    source: Task
    """The whole source task, as it was while `step` was open."""
    step: int
    request: str
    input: Raw = NOTHING
    traceparent: str = ""


class Leased(Command):
    """A command from the holder of a step's lease. `spent` is the total of this run, so a repeat adds nothing."""

    step: int
    token: int
    spent: Usage | None = None
    parent: int = 0
    """The step's join, if known: loading it with the step saves a read."""
    chunks: int = 0


class Settle(Leased, kw_only=True):
    """The function returned `plan`, or raised `fault`, or asked to run again in `retry_in` seconds."""

    plan: Plan | None = None
    fault: Fault | None = None
    retry_in: float | None = None
    """With a fault, this spends an attempt. Without one it is free, and `note` says why."""
    note: str = ""
    reads: dict[str, int] = {}
    writes: list[Write] = []
    progress: str = ""
    limits: Limits = Limits()


class Record(Leased):
    """A running step reports the result of a call, or only what it has spent."""

    call: Call | None = None


class Release(Leased):
    """The run ended with no outcome: it was stopped, handed back, or its worker died."""

    died: bool = False
    cause: Fault | None = None
    """Why it was stopped, for the history. It costs no attempt."""
    retry_in: float = 0.0


class Wake(Command):
    """A step's `wake_at` has come."""

    step: int


class Reroute(Command):
    """Give a step that is still queued, in this run, to another target of its route."""

    step: int
    run: int
    agent: str


class Answer(Command):
    step: int
    answer: Raw


class Send(Command):
    body: Raw
    id: str | None = None


class Cancel(Command):
    pass


class Resume(Command):
    pass


class SetBudget(Command):
    budget: Budget


class Delete(Command):
    pass
