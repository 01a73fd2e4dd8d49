"""Finds chains that go round without getting anywhere.

A chain repeats when a whole lap of its steps, each with its agent, input and blackboard, equals the lap before. Laps
are found by Brent's method: mark a step, watch for it to come again, and move the mark on after ever longer spans.
"""

from zlib import crc32

from msgspec.structs import replace

from wayline.core.limits import Limits
from wayline.core.state import Fault, Payload, Trail

_UNWATCHED = 3
"""Short chains cannot hold enough laps, and are spared the hashing."""


def extend(trail: Trail, context: str, payload: Payload) -> Trail:
    """The trail after one more step. `context` stands for its agent and all else that it may depend on."""
    depth = trail.depth + 1
    if depth <= _UNWATCHED:
        return replace(trail, depth=depth)
    mark = crc32(payload.kept, crc32(payload.input, crc32(context.encode())))
    lap = crc32(mark.to_bytes(4), trail.lap)
    if trail.span and mark == trail.mark:
        if not trail.last_lap or lap == trail.last_lap:
            return replace(trail, depth=depth, age=0, lap=0, last_lap=lap, repeats=trail.repeats + 1)
    elif trail.age + 1 < trail.span:
        return replace(trail, depth=depth, age=trail.age + 1, lap=lap)
    return replace(trail, depth=depth, mark=mark, span=2 * trail.span or 2, age=0, lap=0, last_lap=0, repeats=0)


def report(trail: Trail, progress: str) -> Trail:
    """Take in a step's `ctx.progress`. A chain that reports new progress is not repeating, whatever its inputs."""
    if progress == trail.progress:
        return replace(trail, stalled=trail.stalled + 1)
    return replace(trail, progress=progress, stalled=0, repeats=0)


def past_join(own: Trail, below: Trail) -> Trail:
    """A join's chain goes on from its own trail, unless input from outside has arrived below it."""
    return Trail(since=below.since) if below.since > own.since else own


def verdict(trail: Trail, step: int, agent: str, limits: Limits) -> Fault | None:
    if trail.repeats >= limits.window:
        message = f"The chain came back to {agent} {trail.repeats} times with the same input and state."
        return Fault("livelock", "Livelock", f"{message} Change something in each round, or poll with delay=.")
    if trail.stalled >= limits.window:
        message = f"The chain's progress stood still for {trail.stalled} reports before {agent}."
        return Fault("livelock", "Livelock", f"{message} Handle this with on_error=, or raise App(window=).")
    if trail.depth > limits.chain:
        message = f"The chain passed {limits.chain} steps with no input from outside."
        return Fault("limit", "ChainTooLong", f"{message} End the loop sooner, or raise App(max_chain=).")
    if step > limits.steps:
        return Fault("limit", "TooManySteps", f"The task passed {limits.steps} steps. Raise App(max_steps=).")
    return None
