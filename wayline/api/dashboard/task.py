"""One task: its waterfall, a step, its state at a past event, and its events as a file."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from msgspec import Raw, Struct

from wayline.api import access
from wayline.api.access import needs
from wayline.api.dashboard.cutting import SHOWN, Cutter
from wayline.api.dashboard.histories import Histories, History
from wayline.api.dashboard.lists import headline
from wayline.api.dashboard.traffic import traffic
from wayline.api.service import service
from wayline.api.tasks import NDJSON
from wayline.core.errors import NotFound, no_task, shorten
from wayline.core.events import read_event
from wayline.core.history import fold
from wayline.core.limits import check_id
from wayline.core.state import Fault
from wayline.core.timeline import Attempt, StepLine
from wayline.core.values import NOTHING, encode
from wayline.core.views import ErrorView, StepView, TaskView
from wayline.core.where import view
from wayline.db import reads

router = APIRouter(prefix="/tasks/{id}")
_LISTED = 20
"""Of a step's attempts, calls and neighbours, and of a task's questions."""
_KEYS = 100


class Row(Struct, omit_defaults=True, gc=False):
    """A line of the waterfall. Times are seconds since the task began."""

    step: int
    name: str
    state: str
    opened: float
    ready: float
    closed: float | None
    runs: list[tuple[float, float | None, float | None, str | None]]
    """When each attempt was queued, started and ended, and how it ended."""
    depth: int = 0
    tokens: int = 0
    waits: bool = False


@router.get("")
@needs("read", limited=True)
async def overview(request: Request, id: str) -> Response:
    api, cutter = service(request), Cutter(request)
    await _require_visible(request, id)
    # The history is read second, so that it holds every step that the view names.
    task = (await api.read([id]))[id]
    timeline = (await _history(request, id)).timeline
    held = {step.step: step for step in task.steps if step.worker}
    asking = [step for step in task.steps if step.state == "asking"][:_LISTED]
    return cutter.reply(
        {
            **headline(task),
            **_contents(task, cutter),
            "seq": task.seq,
            "budget": task.budget,
            "origin": task.origin,
            "forks": await reads.forks(api.engine.db, id),
            "started": timeline.started_at,
            "rows": [_row(line, held.get(line.step), timeline.started_at) for line in timeline.steps.values()],
            "traffic": traffic([timeline.steps]),
            "questions": [
                {"step": s.step, "question": cutter.show(s.question), "schema": bytes(s.answer_schema).decode()}
                for s in asking
            ],
        }
    )


@router.get("/steps/{step}")
@needs("read", limited=True)
async def one_step(request: Request, id: str, step: int) -> Response:
    await _require_visible(request, id)
    steps, cutter = (await _history(request, id)).timeline.steps, Cutter(request)
    if (line := steps.get(step)) is None:
        raise NotFound(f"This task has no step {step}. Choose one in the waterfall.", "step")

    def neighbours(numbers: list[int]) -> dict[str, Any]:
        return {"count": len(numbers), "first": [(number, steps[number].receiver) for number in numbers[:_LISTED]]}

    return cutter.reply(
        {
            **{name: getattr(line, name) for name in ("step", "agent", "receiver", "senders", "usage")},
            **{name: cutter.show(getattr(line, name)) for name in ("input", "kept", "output")},
            "queued_seconds": line.queued_seconds,
            "running_seconds": line.running_seconds,
            "after": neighbours(line.after),
            "sent": neighbours(line.sent),
            "attempts": [_attempt(attempt, cutter) for attempt in line.attempts[-_LISTED:]],
            "earlier_attempts": max(len(line.attempts) - _LISTED, 0),
        }
    )


@router.get("/past")
@needs("read", limited=True)
async def past(request: Request, id: str, seq: Annotated[int, Query(ge=1)]) -> Response:
    await _require_visible(request, id)
    bodies, cutter = (await _history(request, id)).bodies[:seq], Cutter(request)
    event = read_event(bodies[-1])
    task = view(await asyncio.to_thread(fold, id, bodies), event.at, {})
    return cutter.reply(
        {
            **_contents(task, cutter),
            **{name: getattr(event, name) for name in ("seq", "type", "at", "step", "agent", "by")},
            "status": task.status,
            "open": {"count": len(task.steps), "first": [(s.step, s.agent or s.state) for s in task.steps[:_LISTED]]},
            "event": cutter.show(Raw(bodies[-1])),
        }
    )


@router.get("/events")
@needs("read", limited=True)
async def events_file(request: Request, id: str) -> Response:
    await _require_visible(request, id)
    return Response(b"\n".join([*(await _history(request, id)).bodies, b""]), media_type=NDJSON)


async def _require_visible(request: Request, id: str) -> None:
    if not await access.visible(request, [check_id(id)]):
        raise no_task(id)


async def _history(request: Request, id: str) -> History:
    histories: Histories = request.app.state.histories
    return await histories.read(service(request).engine.db, id)


def _contents(task: TaskView, cutter: Cutter) -> dict[str, Any]:
    state = task.state if len(task.state) <= _KEYS else {f"{len(task.state):,} keys": Raw(encode(task.state))}
    return {
        "result": cutter.show(task.result or NOTHING),
        "error": _error(task.error),
        "state": [(shorten(name, 200), cutter.show(value)) for name, value in state.items()],
    }


def _error(error: Fault | ErrorView | None) -> dict[str, Any] | None:
    if error is None:
        return None
    texts = {name: shorten(getattr(error, name), SHOWN) for name in ("kind", "type", "message", "traceback")}
    return {**texts, "step": error.step}


def _attempt(attempt: Attempt, cutter: Cutter) -> dict[str, Any]:
    return {
        **{name: getattr(attempt, name) for name in ("number", "worker", "started_at", "ended_at", "ending", "usage")},
        "note": shorten(attempt.note, 500),
        "error": _error(attempt.error),
        "calls": [{"name": c.name, "usage": c.usage, "value": cutter.show(c.value)} for c in attempt.calls[:_LISTED]],
        "later_calls": max(len(attempt.calls) - _LISTED, 0),
    }


def _row(line: StepLine, held: StepView | None, start: float) -> Row:
    def since(at: float | None) -> Any:
        return None if at is None else round(at - start, 4)

    ended = [attempt for attempt in line.attempts if attempt.ending]
    runs = [(since(a.queued_at), since(a.started_at), since(a.ended_at), a.ending and str(a.ending)) for a in ended]
    state = line.state
    # No event says that a worker has taken a step, and the history may be newer than the lease.
    if held and state in ("queued", "stopping") and held.since.timestamp() >= ((ended and ended[-1].ended_at) or 0):
        state = held.state
        runs.append((since(line.ready_at), since(held.since.timestamp()), None, None))
    tokens = sum(attempt.usage.tokens for attempt in line.attempts)
    times = since(line.opened_at), since(line.ready_at), since(line.closed_at)
    return Row(line.step, line.receiver, state, *times, runs, line.depth, tokens, not line.agent)
