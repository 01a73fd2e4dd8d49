"""The parts of a task, as they are stored. Times are seconds since the epoch, by Postgres's clock."""

from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct

from wayline.core.values import NOTHING

Status = Literal["running", "waiting", "completed", "failed", "cancelled", "deleted"]
StepState = Literal["queued", "delayed", "colliding", "asking", "receiving", "joining", "failed", "stopping"]
FailureKind = Literal["transient", "business", "critical", "timeout", "livelock", "crash", "limit"]
Path = tuple[tuple[int, int], ...]
"""The (gather, branch) pairs that lead to a step, outermost first."""


class Stored(Struct, frozen=True, omit_defaults=True, gc=False):
    """Base of every stored form. Field names are wire names: a change to one is a change of format."""


class Usage(Stored, frozen=True):
    tokens: int = 0
    cost: float = 0.0

    def plus(self, other: "Usage", times: int = 1) -> "Usage":
        return Usage(self.tokens + times * other.tokens, round(self.cost + times * other.cost, 12))


class Budget(Stored, frozen=True, forbid_unknown_fields=True):
    tokens: Annotated[int, Meta(ge=0, le=2**62)] | None = None
    cost: Annotated[float, Meta(ge=0)] | None = None

    def spent_by(self, usage: Usage) -> bool:
        return (self.tokens is not None and usage.tokens >= self.tokens) or (
            self.cost is not None and usage.cost >= self.cost
        )


class Fault(Stored, frozen=True):
    """Why some work failed. An `on_error` agent gets this as a `Failure`."""

    kind: FailureKind
    type: str
    message: str
    traceback: str = ""
    agent: str = ""
    step: int = 0
    attempts: int = 0
    values: Raw = NOTHING


class Trail(Stored, frozen=True):
    """What a chain of steps remembers of its past, in constant space. `wayline.core.livelock` keeps it."""

    depth: int = 0
    since: int = 0
    mark: int = 0
    span: int = 0
    age: int = 0
    lap: int = 0
    last_lap: int = 0
    repeats: int = 0
    progress: str = ""
    stalled: int = 0


class Join(Stored, frozen=True):
    """What waits for the values below it: one, or the `size` branches of a gather."""

    then: tuple[str, ...] = ()
    on_error: str = ""
    timeout: float | None = None
    size: int | None = None
    need: int | None = None
    got: int = 0
    lost: int = 0


class Payload(Stored, frozen=True):
    """The part of a step that never changes and may be large. For `ask`, the input is the question."""

    input: Raw = NOTHING
    kept: Raw = NOTHING
    keys: list[str] | None = None
    schema: Raw = NOTHING

    @property
    def size(self) -> int:
        return len(self.input) + len(self.kept)


class Step(Stored, frozen=True):
    """An open node of the task's tree. A queued step is running while a worker holds its lease."""

    number: int
    state: StepState
    ready_at: float
    agent: str = ""
    version: int = 1
    parent: int = 0
    slot: int = 0
    path: Path = ()
    trail: Trail = Trail()
    wake_at: float | None = None
    join: Join | None = None
    held: bool = False
    """It may not start, because the task has failed or has spent its budget."""
    dropped: bool = False
    """Nobody waits for it any more: once it has stopped, it is closed."""
    run: int = 0
    """Counts the times that it was put back. A lease is for one run."""
    attempt: int = 1
    deaths: int = 0
    collisions: int = 0
    calls: int = 0
    spent: Usage | None = None
    note: str = ""
    """Why it was last put back."""
    payload: Payload | None = None
    route: str = ""
    """The name that it was handed to, if a route or a capability chose `agent`."""

    @property
    def runnable(self) -> bool:
        return self.state == "queued" and not self.held

    @property
    def active(self) -> bool:
        """Whether it will move the task without anybody's help."""
        if self.state == "stopping":
            return not self.dropped
        return self.state in ("queued", "delayed") and not self.held

    @property
    def resumed(self) -> bool:
        """Whether a retry or a fork has started it afresh. Only those leave an agent's step with no trail."""
        return not self.trail.depth


class Lease(Struct, frozen=True, gc=False):
    """A worker's hold on a step. It informs decisions, but is never on the log."""

    token: int
    worker: str
    since: float


class Books(Stored, frozen=True):
    """Counts that spare a decision from reading all of a task's rows."""

    active: int = 0
    open: int = 0
    pause: Literal["", "failed", "budget"] = ""
    turn: int = 0
    """The one step, of those that keep colliding, that may run now."""
    queues: dict[str, tuple[int, int]] = {}
    state_bytes: int = 0
    state_hash: int = 0


class Origin(Stored, frozen=True):
    """Where a task came from, when it came from another: a fork of its step, or a subscriber to its event."""

    task: str
    step: int = 0
    seq: int = 0
    via: tuple[str, ...] = ()
    """The subscribers that led to this task. None of them runs for its events, so no chain of them is endless."""


class Head(Struct, omit_defaults=True, gc=False):
    """The task's own row."""

    id: str
    agent: str = ""
    status: Status = "running"
    seq: int = 0
    hash: str = ""
    request: str = ""
    """A digest of what was submitted, which tells a repeated request from a clash of ids."""
    created_at: float = 0.0
    updated_at: float = 0.0
    steps: int = 0
    joins: int = 0
    books: Books = Books()
    error: Fault | None = None
    usage: Usage = Usage()
    budget: Budget | None = None
    queued_seconds: float = 0.0
    running_seconds: float = 0.0
    traceparent: str = ""
    origin: Origin | None = None
