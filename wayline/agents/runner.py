"""Runs one attempt of one step, and turns whatever happens into a command. The worker and the test kit share it."""

import asyncio
from contextvars import ContextVar
from typing import Any

from wayline.agents.agent import Agent, Outcome
from wayline.agents.app import App
from wayline.agents.context import Context, Host
from wayline.agents.errors import Retry, classify, fault_of, storable
from wayline.agents.outcomes import unreturned
from wayline.agents.providers import verdict_on
from wayline.core.claim import Claim
from wayline.core.commands import Gather, Handoff, Plan, Release, Settle, Value
from wayline.core.errors import Invalid
from wayline.core.state import Fault
from wayline.core.tickets import Resource

current: ContextVar["Run | None"] = ContextVar("wayline_run", default=None)


class Run:
    __slots__ = ("agent", "app", "cause", "claim", "ctx", "error", "host", "pause")

    def __init__(self, app: App, agent: Agent[Any], claim: Claim, host: Host) -> None:
        self.app = app
        self.agent = agent
        self.claim = claim
        self.host = host
        self.error: BaseException | None = None
        self.cause: Fault | None = None
        """Why it is being stopped, if that belongs in the history."""
        self.pause = 0.0
        """How long it then waits to run again."""
        self.ctx = Context(claim, host) if agent.signature.takes_ctx else None

    async def execute(self) -> Settle:
        """Call the function. It needs an asyncio task of its own: it sets context variables, and stops by cancel."""
        pending: set[Outcome] = set()
        unreturned.set(pending)
        current.set(self)
        try:
            value, arguments = self.arguments()
            if self.agent.is_async:
                returned = await self.agent.function(value, **arguments)
            else:
                returned = await self.host.in_thread(lambda: self.agent.function(value, **arguments))
                if asyncio.iscoroutine(returned):
                    # A plain decorator hides that the function below it is `async def`.
                    returned = await returned
            settle = self._settle(plan=self._plan(returned, pending))
            if self.ctx:
                settle.writes, settle.progress = self.ctx.state.writes(), self.ctx.reported
            return settle
        except BaseException as error:
            # Even SystemExit is the step's failure alone: it must not take the worker's other steps with it.
            if isinstance(error, GeneratorExit) or (isinstance(error, asyncio.CancelledError) and _is_cancelled()):
                raise
            return self.failed(error)

    def failed(self, error: BaseException) -> Settle:
        self.error = error
        try:
            kind = classify(error, self.app.classifiers, self.claim.step.run)
        except Exception as broken:
            error, kind = broken, "business"
        if isinstance(kind, Retry):
            return self._settle(retry_in=kind.after, note=storable(str(kind), 200))
        retry_in = self.agent.retry.delay(self.claim.step.attempt) if kind == "transient" else None
        if retry_in is not None and (verdict := verdict_on(error)):
            retry_in = max(retry_in, verdict.wait)
        return self._settle(fault=fault_of(error, kind), retry_in=retry_in)

    def timed_out(self) -> Settle:
        message = (
            f"{self.agent.name} ran for more than {self.agent.timeout:g} s. Make it quicker, or raise its timeout=."
        )
        retry_in = self.agent.retry.delay(self.claim.step.attempt)
        return self._settle(fault=Fault("timeout", "StepTimeout", message), retry_in=retry_in)

    def released(self) -> Release:
        claim = self.claim
        spent, chunks = (self.ctx.spent, self.ctx.emitted) if self.ctx else (None, 0)
        step, pause = claim.step.number, self.pause
        return Release(step, claim.token, spent, chunks=chunks, cause=self.cause, retry_in=pause, task=claim.task)

    def needs(self) -> list[Resource]:
        """The limits that it must have before it starts. Raises if its input gives no key."""
        uses = self.agent.uses
        value = self.arguments()[0] if any(limit.key is not None for limit in uses) else None
        return [limit.resource if limit.key is None else limit.for_input(value) for limit in uses]

    def arguments(self) -> tuple[Any, dict[str, Any]]:
        signature, payload = self.agent.signature, self.claim.step.payload
        if payload is None:
            raise Retry("the database has lost its input: run `wayline replay --repair`", after=5)
        arguments: dict[str, Any] = {"ctx": self.ctx} if self.ctx else {}
        if signature.kept and payload.kept:
            arguments["kept"] = signature.kept.load(payload.kept)
        elif signature.needs_kept:
            raise Invalid(
                f"{self.agent.name} needs `kept`, and nothing was kept. Pass keep=, or give `kept` a default."
            )
        return self.agent.read(payload.input, self.claim.step.version), arguments

    def _plan(self, returned: Any, pending: set[Outcome]) -> Plan:
        name, output = self.agent.name, self.agent.signature.output
        if isinstance(returned, Outcome):
            pending.discard(returned)
            plan = returned.plan
            if self.agent.hands_to is not None:
                _check_handoffs(plan, name, self.agent.hands_to)
        elif pending and returned is None:
            raise _not_returned(name, pending)
        elif output is None:
            raise Invalid(f"{name} returned a plain value, and its annotation says Outcome. Check each `return`.")
        else:
            plan = Value(output.dump_result(returned))
        if pending:
            raise _not_returned(name, pending)
        return plan

    def _settle(self, **outcome: Any) -> Settle:
        claim, ctx = self.claim, self.ctx
        settle = Settle(claim.step.number, claim.token, None, claim.step.parent, task=claim.task, **outcome)
        settle.limits = self.app.limits
        if ctx:
            settle.spent, settle.reads, settle.chunks = ctx.spent, dict(ctx.state.reads), ctx.emitted
        return settle


def _check_handoffs(plan: Plan, name: str, allowed: tuple[str, ...]) -> None:
    plans = [plan]
    for each in plans:
        join = None if isinstance(each, Value) else each.join
        for address in (
            each.agent if isinstance(each, Handoff) else "",
            *((*join.then, join.on_error) if join else ()),
        ):
            if address and (target := address.partition("@")[0]) not in allowed:
                raise Invalid(
                    f"{name} may not hand work to {target}; it may to {', '.join(allowed) or 'nobody'}. "
                    f"If it should, add {target!r} to its hands_to=."
                )
        if isinstance(each, Gather):
            plans += each.branches


def _not_returned(name: str, pending: set[Outcome]) -> Invalid:
    return Invalid(
        f"{name} built {min(map(repr, pending))} and did not return it, so it would never happen. "
        "Put `return` before it, or return several outcomes inside gather(...)."
    )


def _is_cancelled() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0
