"""Steps that are stopped, or lose their lease or their ticket, while they hold or await something."""

import asyncio
import threading
import time
from collections import defaultdict

import pytest

from tests.stack import until
from wayline import App, Context, RetryPolicy
from wayline.agents.worker.heartbeat import Heartbeat
from wayline.core.commands import Release
from wayline.core.errors import Unavailable
from wayline.db import database

app = App()
gpu = app.limit("gpu", slots=1)
hasty = {"timeout": 1.5, "retry": RetryPolicy(attempts=1)}
moves = []
gates = defaultdict(asyncio.Event)
unstuck = threading.Event()


def linger(name, ctx):
    moves.append(f"{name} in")
    while not ctx.stopping:
        time.sleep(0.01)
    unstuck.wait(60 if name == "stuck" else 1)
    moves.append(f"{name} out")


@app.agent(uses=[gpu], **hasty)
def in_slot(name: str, ctx: Context):
    linger(name, ctx)


@app.agent(**hasty)
def in_lock(name: str, ctx: Context):
    with ctx.lock("row"):
        linger(name, ctx)


@app.agent(uses=[gpu])
async def next_in_line(name: str, ctx: Context):
    async with ctx.lock("row"):
        moves.append(name)


@app.agent
async def holding(name: str, ctx: Context):
    async with ctx.lock(name):
        await gates[name].wait()


@app.agent(concurrency=1)
async def waiting(name: str, ctx: Context):
    async with ctx.lock(name):
        pass


@app.agent
async def crossing(names: list[str], ctx: Context):
    async with ctx.lock(names[0]):
        await asyncio.sleep(0.01)
        async with ctx.lock(names[1]):
            pass


@pytest.fixture(scope="module")
async def worker(shared_stack):
    return (await asyncio.gather(shared_stack.api(), shared_stack.worker(app, lease_seconds=3)))[1]


@pytest.fixture
def client(shared_stack, worker):
    moves.clear()
    return shared_stack.client()


@pytest.mark.parametrize("agent", [in_slot, in_lock])
async def test_a_thread_that_timed_out_keeps_what_it_holds_until_it_stops(client, agent):
    slow = await client.submit(agent, "slow")
    await until(lambda: moves)
    await client.run(next_in_line, "next")
    assert moves == ["slow in", "slow out", "next"]
    assert (await client.wait(slow.id)).error.type == "StepTimeout"


async def test_a_thread_that_never_stops_loses_its_slot_after_a_lease(client):
    try:
        assert (await client.run(in_slot, "stuck")).error.type == "StepTimeout"
        await client.run(next_in_line, "next")
        assert moves == ["stuck in", "next"]
    finally:
        unstuck.set()


@pytest.mark.parametrize("lost", ["lease", "ticket"])
async def test_a_step_that_waits_for_a_lock_outlives_the_loss_of_its(client, shared_stack, worker, lost):
    await client.submit(holding, lost)
    await until(lambda: shared_stack.sql("SELECT 1 FROM tickets WHERE fence IS NOT NULL"))
    task = await client.submit(waiting, lost)
    await until(lambda: shared_stack.sql("SELECT 1 FROM tickets WHERE fence IS NULL"))
    if lost == "lease":
        # As by a sweep that had seen the worker dead just before it came back.
        [(token,)] = shared_stack.sql("SELECT lease FROM steps WHERE agent = 'waiting'")
        await worker.engine.execute(Release(1, token, died=True, task=task.id))
    else:
        shared_stack.sql("DELETE FROM tickets WHERE fence IS NULL")
    gates[lost].set()
    assert (await client.wait(task.id, 30)).status == "completed"


async def test_a_crowd_of_deadlocks_thins_out(client, worker):
    jobs = [{"agent": "crossing", "input": names} for names in (["x", "y"], ["y", "x"]) * 20]
    done = await asyncio.gather(*(client.wait(task.id, 60) for task in await client.submit_many(jobs)))
    assert {task.status for task in done} == {"completed"}
    assert 0 < worker.gate.holdings.deadlocks["crossing"] < 120


async def test_a_heartbeat_starts_although_postgres_goes_while_it_connects(shared_stack, worker, monkeypatch):
    check_format, failures = database.check_format, [Unavailable("gone")]

    async def failing_once(session):
        if failures and threading.current_thread().name == "heartbeat":
            raise failures.pop()
        await check_format(session)

    monkeypatch.setattr(database, "check_format", failing_once)
    heartbeat = Heartbeat(shared_stack.settings(), "late", dict, worker.watchdog)
    heartbeat.start()
    try:
        await until(lambda: shared_stack.sql("SELECT 1 FROM workers WHERE id = 'late'"), 20)
    finally:
        await asyncio.to_thread(heartbeat.close)
    assert not failures
