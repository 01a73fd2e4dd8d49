"""A trial: a candidate agent's go at a copy of a real step. It is no part of any task, and is never on the log."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from wayline.core.commands import Ask, Gather, Handoff, Plan, Settle, Value
from wayline.core.routes import Mode
from wayline.core.state import Step, Usage
from wayline.core.values import decode

_canonical = msgspec.json.Encoder(order="deterministic").encode


class Showing(Struct, omit_defaults=True):
    """What one agent made of a step."""

    agent: str
    outcome: Raw
    failed: bool = False
    seconds: float = 0.0
    usage: Usage = Usage()


class Trial(Struct):
    route: str
    candidate: str
    mode: Mode
    task: str
    step: Step
    board: dict[str, tuple[int, Raw]]
    real: Showing
    tried: Showing | None = None

    @property
    def agreed(self) -> bool:
        """A check agrees if the input could be read. Errors agree by their type, as their texts seldom would."""
        if self.tried is None or self.mode == "check":
            return self.tried is not None and not self.tried.failed
        if self.real.failed and self.tried.failed:
            return bool(decode(self.real.outcome)["error"] == decode(self.tried.outcome)["error"])
        return self.real.outcome == self.tried.outcome


def showing(agent: str, settle: Settle, seconds: float) -> Showing:
    """A settle in a form that people can read, and that is equal for equal outcomes and blackboard writes."""
    if settle.plan is not None:
        outcome = _described(settle.plan)
        if writes := sorted(settle.writes, key=lambda write: write.name):
            outcome["state"] = [[write.op, write.name, decode(write.value)] for write in writes]
    elif settle.fault:
        outcome = {"error": settle.fault.type, "message": settle.fault.message}
    else:
        outcome = {"error": "Retry", "message": settle.note}
    return Showing(agent, Raw(_canonical(outcome)), settle.plan is None, seconds, settle.spent or Usage())


def _described(plan: Plan) -> dict[str, Any]:
    if isinstance(plan, Value):
        return {"value": decode(plan.value)}
    shown: dict[str, Any]
    if isinstance(plan, Handoff):
        shown = {"handoff": plan.agent, "input": decode(plan.input), **({"delay": plan.delay} if plan.delay else {})}
    elif isinstance(plan, Gather):
        branches = [_described(branch) for branch in plan.branches]
        shown = {"gather": branches if plan.keys is None else dict(zip(plan.keys, branches, strict=True))}
    else:
        shown = {"ask": decode(plan.question)} if isinstance(plan, Ask) else {"receive": True}
    return {**shown, **msgspec.to_builtins(plan.join or {}), **({"keep": decode(plan.keep)} if plan.keep else {})}
