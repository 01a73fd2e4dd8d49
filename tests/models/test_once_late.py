"""A worker that wakes after a step's calls or a task's blackboard were dropped must not take them for empty."""

import asyncio

import pytest

from tests.stack import until
from wayline import App, Context, RetryPolicy, handoff
from wayline.agents.worker.contexts import Contexts
from wayline.core.commands import Release


def freeze_before_reading(monkeypatch, chosen):
    """Holds up the first claim of a chosen step. Returns a future of that claim, and the event that lets it go on."""
    frozen, thawed, furnish = asyncio.Future(), asyncio.Event(), Contexts.furnish

    async def late(self, claims):
        if chosen(claims[0].step) and not frozen.done():
            frozen.set_result(claims[0])
            await thawed.wait()
        return await furnish(self, claims)

    monkeypatch.setattr(Contexts, "furnish", late)
    return frozen, thawed


async def finish_elsewhere(stack, app, worker, client, claim):
    """What the sweep and another worker do while the first stands still."""
    worker.intake.open = False
    await worker.engine.settler.submit([Release(claim.step.number, claim.token, died=True, task=claim.task)])
    await stack.worker(app)
    assert (await client.wait(claim.task)).status == "completed"


@pytest.mark.parametrize("limited", [False, True])
async def test_a_step_that_ends_between_a_claim_and_the_reading_of_its_calls_is_not_run(stack, monkeypatch, limited):
    app, paid = App(), []

    @app.agent(retry=RetryPolicy(first=0), uses=[app.limit("pool", slots=1)] if limited else [])
    async def buyer(_: None, ctx: Context):
        await ctx.once("pay", lambda: paid.append(ctx.attempt))
        if ctx.attempt == 1:
            raise ConnectionError

    frozen, thawed = freeze_before_reading(monkeypatch, lambda step: step.calls)
    await stack.api()
    worker, client = await stack.worker(app), stack.client()
    await client.submit("buyer", None)
    await finish_elsewhere(stack, app, worker, client, await frozen)
    thawed.set()
    await until(lambda: worker.lanes["buyer"].claimed == 2 and not worker.flights.all)
    assert paid == [1]


async def test_a_keyed_call_is_not_made_again_once_its_task_is_deleted(stack):
    app, paid = App(), []
    frozen, thawed = asyncio.Event(), asyncio.Event()

    @app.agent
    async def buyer(_: None, ctx: Context):
        if not frozen.is_set():
            frozen.set()
            await thawed.wait()
        await ctx.once("pay", lambda: paid.append(ctx.task_id), key="order")

    await stack.api()
    worker, client = await stack.worker(app), stack.client()
    task = await client.submit("buyer", None)
    await frozen.wait()
    [flight] = worker.flights.all.values()
    await finish_elsewhere(stack, app, worker, client, flight.run.claim)
    await client.delete(task.id)
    thawed.set()
    await until(lambda: not worker.flights.all)
    assert paid == [task.id]


async def test_a_step_is_not_run_on_the_empty_blackboard_of_a_deleted_task(stack, monkeypatch):
    app, notified = App(), []

    @app.agent
    async def notifier(left: int, ctx: Context):
        if not ctx.state.get("notified"):
            notified.append(left)
            ctx.state["notified"] = True
        return handoff(notifier, 0) if left else None

    frozen, thawed = freeze_before_reading(monkeypatch, lambda step: step.number > 1)
    await stack.api()
    worker, client = await stack.worker(app), stack.client()
    task = await client.submit("notifier", 1)
    await finish_elsewhere(stack, app, worker, client, await frozen)
    await client.delete(task.id)
    thawed.set()
    await until(lambda: worker.lanes["notifier"].claimed == 2 and not worker.flights.all)
    assert notified == [1]
