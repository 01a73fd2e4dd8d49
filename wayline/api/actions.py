"""Routes that act on a task. Each answers with the task as it is afterwards."""

from typing import Annotated

from fastapi import APIRouter, Path, Request, Response
from msgspec import Meta, Raw, Struct, field

from wayline.api.access import needs
from wayline.api.service import caller, service
from wayline.api.submit import canonical, traceparent
from wayline.api.wire import documented, read, reply
from wayline.core import schemas
from wayline.core.commands import Answer, Cancel, Delete, Fork, Resume, Send, SetBudget
from wayline.core.errors import no_task
from wayline.core.history import at_step
from wayline.core.limits import check_id
from wayline.core.state import Budget
from wayline.core.values import NOTHING, digest, parse
from wayline.core.views import TaskView
from wayline.db import reads
from wayline.ids import new_id

router = APIRouter(tags=["actions"])
_LARGEST = 2**31


class AnswerBody(Struct, forbid_unknown_fields=True):
    answer: Raw


class Message(Struct, forbid_unknown_fields=True):
    body: Raw
    id: Annotated[str | int | None, Meta(description="A repeated id is one message")] = None


class ForkBody(Struct, forbid_unknown_fields=True):
    step: Annotated[int, Meta(ge=1, le=_LARGEST)]
    input: Annotated[Raw, Meta(description="In place of the input that the step had")] = field(default_factory=Raw)
    id: Annotated[str | int | None, Meta(description="The new task's id")] = None
    traceparent: Annotated[str | None, Meta(description="In place of the header")] = None


@router.post("/tasks/{id}/steps/{step}/answer", **documented(AnswerBody, {200: TaskView}))
@needs("answer", limited=True)
async def answer(request: Request, id: str, step: Annotated[int, Path(ge=1, le=_LARGEST)]) -> Response:
    """Answer one question, once. The answer must fit the step's `answer_schema`."""
    value, _ = parse((await read(request, AnswerBody)).answer, "answer")
    return reply(await service(request).act(Answer(step, value, task=check_id(id), by=caller(request))))


@router.post("/tasks/{id}/messages", **documented(Message, {200: TaskView}))
@needs("answer", limited=True)
async def send(request: Request, id: str) -> Response:
    """Send a message for `receive`. Messages that arrive early are kept in order.

    The answer's `state` is empty, or each message of a conversation would bring back all of it: get the task for that.
    """
    message = await read(request, Message)
    message_id = None if message.id is None else check_id(message.id)
    command = Send(parse(message.body, "body")[0], message_id, task=check_id(id), by=caller(request))
    return reply(await service(request).act(command, state=False))


@router.post("/tasks/{id}/cancel", **documented(replies={200: TaskView}))
@needs("operate", limited=True)
async def cancel(request: Request, id: str) -> Response:
    """Stop a task. Its running steps are `stopping` until their workers say that they have stopped."""
    return reply(await service(request).act(Cancel(task=check_id(id), by=caller(request))))


@router.post("/tasks/{id}/retry", **documented(replies={200: TaskView}))
@needs("operate", limited=True)
async def retry(request: Request, id: str) -> Response:
    """Resume a failed task where it failed. Finished steps are not run again."""
    return reply(await service(request).act(Resume(task=check_id(id), by=caller(request))))


@router.put("/tasks/{id}/budget", **documented(Budget, {200: TaskView}))
@needs("operate", limited=True)
async def set_budget(request: Request, id: str) -> Response:
    """Replace a task's budget. A limit that is left out is lifted."""
    command = SetBudget(await read(request, Budget), task=check_id(id), by=caller(request))
    return reply(await service(request).act(command))


@router.post("/tasks/{id}/fork", **documented(ForkBody, {202: TaskView, 200: TaskView}))
@needs("operate", limited=True)
async def fork(request: Request, id: str) -> Response:
    """Start a new task from one of this task's steps, with the state that it had then."""
    api, body = service(request), await read(request, ForkBody)
    if not await reads.progress(api.engine.db, check_id(id)):
        raise no_task(id)
    source = at_step(id, await reads.history(api.engine.db, id), body.step)
    data, value = parse(body.input, "input") if body.input else (NOTHING, None)
    step = source.step(body.step)
    if data and step and (spec := api.engine.registry.agents.get(step.agent)) and spec.version == step.version:
        schemas.check(bytes(spec.schema), value, "input", f"the input of {spec.name}")
    made = new_id() if body.id is None else check_id(body.id)
    same = digest(canonical([id, body.step, bool(data), value]))
    command = Fork(source, body.step, same, data, traceparent(request, body.traceparent), task=made, by=caller(request))
    event = (await api.engine.execute(command)).event
    return reply((await api.read([made]))[made], 202 if event else 200)


@router.delete("/tasks/{id}", **documented(replies={204: None}))
@needs("operate", limited=True)
async def delete(request: Request, id: str) -> Response:
    """Remove a finished task from the database. Its id stays taken, and its events stay on the log."""
    await service(request).engine.execute(Delete(task=check_id(id), by=caller(request)))
    return Response(status_code=204)
