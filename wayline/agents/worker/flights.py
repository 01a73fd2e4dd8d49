"""The steps in flight: each from its claim until Postgres has taken its last command."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

from wayline.agents.runner import Run
from wayline.agents.worker.host import WorkerHost
from wayline.agents.worker.trials import Trials
from wayline.core.claim import Claim
from wayline.core.commands import Command, Release, Settle
from wayline.core.errors import Invalid, LeaseLost, NotFound
from wayline.core.state import Usage
from wayline.engine.deciding import Receipt
from wayline.engine.settle import Settler

if TYPE_CHECKING:
    from wayline.telemetry.spans import Attempt

_log = logging.getLogger("wayline")

FlightKey = tuple[str, int, int]
"""A task, a step and the token of its lease."""


def key_of(claim: Claim) -> FlightKey:
    return claim.task, claim.step.number, claim.token


class Flight:
    __slots__ = (
        "abandoned",
        "blocks",
        "command",
        "deadline",
        "key",
        "parting",
        "reported",
        "run",
        "span",
        "stopping",
        "task",
    )

    def __init__(self, run: Run, span: "Attempt | None" = None) -> None:
        self.run = run
        self.span = span
        self.key = key_of(run.claim)
        self.task = asyncio.create_task(run.execute(), context=span.context if span else None)
        self.deadline = time.monotonic() + run.agent.timeout
        self.stopping = False
        self.command: Command | None = None
        """Its last command, once that has been given."""
        self.parting: tuple[Callable[[], Command], float] | None = None
        """What makes its last command once it has stopped, and until when it is waited for."""
        self.blocks = False
        """It has been seen to block the event loop."""
        self.abandoned = False
        """The watchdog has ended its lease."""
        self.reported: Usage | None = None

    def interrupt(self) -> None:
        if not self.stopping:
            self.stopping = True
            if self.run.ctx:
                self.run.ctx.stopping = True
            self.task.cancel()


class Flights:
    def __init__(
        self,
        settler: Settler,
        host: WorkerHost,
        trials: Trials,
        judge: Callable[[Run, Settle], None],
        landed: Callable[[Run], None],
        leeway: Callable[[Flight], float],
    ) -> None:
        self.all: dict[FlightKey, Flight] = {}
        self.errors = 0
        """How often a lease could be neither settled nor given back."""
        self.tended_at = 0.0
        self._judge = judge
        self._settler = settler
        self._host = host
        self._trials = trials
        self._landed = landed
        self._leeway = leeway

    def start(self, run: Run) -> None:
        spans = self._settler.spans
        flight = Flight(run, spans.attempt(run.claim) if spans else None)
        self.all[flight.key] = flight
        flight.task.add_done_callback(partial(self._returned, flight))
        if run.claim.lost:
            self.hand_back([flight])

    def stop(self, steps: Iterable[tuple[str, int]]) -> None:
        """Ask these steps to stop. Each is reported as stopped only once it has."""
        if wanted := set(steps):
            for key, flight in self.all.items():
                if key[:2] in wanted:
                    flight.interrupt()

    def hand_back(self, flights: Iterable[Flight]) -> None:
        """Give up the leases now, whether or not the functions stop."""
        for flight in flights:
            flight.interrupt()
            self._end(flight, flight.run.released())

    def dismiss(self, flight: Flight, last: Callable[[], Command]) -> None:
        """End its lease once it has stopped, or has had its leeway to."""
        if not flight.parting:
            flight.parting = last, time.monotonic() + self._leeway(flight)
            flight.interrupt()
        if time.monotonic() >= flight.parting[1]:
            self._end(flight, flight.parting[0]())

    def drop_abandoned(self) -> None:
        for flight in self.all.values():
            if flight.abandoned:
                flight.interrupt()

    def tend(self) -> None:
        """Enforce timeouts, see whose threads have stopped, and report what long steps have spent."""
        self.tended_at = now = time.monotonic()
        for flight in self.all.values():
            run = flight.run
            if flight.command:
                continue
            if flight.parting or now > flight.deadline:
                self.dismiss(flight, run.timed_out)
            if flight.stopping and flight.task.done():
                self._returned(flight, flight.task)
            elif not flight.command and run.ctx and run.ctx.spent is not flight.reported:
                flight.reported = run.ctx.spent
                self._settler.submit([run.ctx.record()], patient=True).add_done_callback(asyncio.Future.exception)

    def _returned(self, flight: Flight, task: asyncio.Task[Settle]) -> None:
        if flight.stopping:
            if flight.run not in self._host.threads:
                self._end(flight, flight.parting[0]() if flight.parting else flight.run.released())
        elif task.cancelled():
            self._end(flight, flight.run.failed(asyncio.CancelledError("The step's own code cancelled it.")))
        else:
            self._end(flight, flight.run.failed(error) if (error := task.exception()) else task.result())

    def _end(self, flight: Flight, command: Command) -> None:
        if not flight.command:
            if type(command) is Settle:
                self._judge(flight.run, command)
            flight.command = command
            self._settle(flight, command)
            if flight.run.claim.step.route and isinstance(command, Settle):
                seconds = time.monotonic() - flight.deadline + flight.run.agent.timeout
                self._trials.sample(flight.run.claim, command, seconds)

    def _settle(self, flight: Flight, command: Command) -> None:
        self._settler.submit([command], patient=True).add_done_callback(partial(self._settled, flight, command))

    def _settled(self, flight: Flight, command: Command, future: asyncio.Future[list[Receipt]]) -> None:
        error = future.exception()
        if error and not isinstance(error, LeaseLost | NotFound):
            _log.error("Step %d of task %r could not be settled.", flight.key[1], flight.key[0], exc_info=error)
            if isinstance(command, Settle) and command.plan is not None:
                cause = Invalid(f"The outcome could not be stored: {error!r}. See the worker's log.")
                return self._settle(flight, flight.run.failed(cause))
            if not isinstance(command, Release):
                return self._settle(flight, flight.run.released())
            self.errors += 1
        if flight.span:
            flight.span.end(None if error else future.result()[0].event)
        del self.all[flight.key]
        return self._landed(flight.run)
