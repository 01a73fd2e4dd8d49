"""What a worker is told of a step, before and after it takes the lease."""

from msgspec import Raw, Struct

from wayline.core.blackboard import Board
from wayline.core.state import Step


class Trigger(Struct, frozen=True, gc=False):
    """A hint that a step can be claimed. It may be repeated, late or lost."""

    task: str
    step: int
    agent: str
    size: int = 0
    """The bytes of its input, so that a worker takes no more than it has memory for."""


class Claim(Struct, gc=False):
    """A leased step with its payload. The blackboard and recorded calls are loaded only for agents that take `ctx`."""

    task: str
    step: Step
    token: int
    since: float
    traceparent: str = ""
    board: Board = {}
    calls: dict[str, Raw] = {}
    board_bytes: int = 0
    """Its share of the memory that the blackboard takes."""
    lost: bool = False
    """The lease had ended when the blackboard or the calls were read. They may be gone, so the step must not run."""
