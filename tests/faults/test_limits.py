"""Limits, locks and deadlocks, on three workers."""

import asyncio
import time
from collections import Counter, defaultdict

import pytest
from pydantic import BaseModel

from tests.stack import until
from wayline import App, Context, Invalid, NotFound, RetryPolicy

app = App()
gpu = app.limit("gpu", slots=1)
disk = app.limit("disk", slots=2)
per_tenant = app.limit("tenant", slots=1, key="tenant")
paced = app.limit("paced", rate="3/0.5s")

gates = defaultdict(asyncio.Event)
inside = Counter()
most = Counter()
entered = defaultdict(list)


class Job(BaseModel):
    tenant: str
    gate: str = ""


async def occupy(*names, note=None, gate=""):
    for name in names:
        inside[name] += 1
        most[name] = max(most[name], inside[name])
        entered[name].append(note)
    try:
        await (gates[gate].wait() if gate else asyncio.sleep(0.002))
    finally:
        inside.subtract(names)


@app.agent(uses=[gpu])
async def render(job: Job):
    await occupy("gpu", note=job.tenant, gate=job.gate)


@app.agent(uses=[gpu], timeout=0.5, retry=RetryPolicy(attempts=1))
async def hasty(job: Job):
    await occupy("gpu", note=job.tenant)


@app.agent(uses=[disk, gpu])
async def both(job: Job):
    await occupy("gpu", "disk")


@app.agent(uses=[disk])
async def store(job: Job):
    await occupy("disk")


@app.agent(uses=[per_tenant, disk], concurrency=2)
async def serve(job: dict):
    await occupy(job["tenant"], gate=job.get("gate", ""))


@app.agent(uses=[paced])
async def call(n: int, ctx: Context):
    return ctx._claim.since


@app.agent
async def locked(job: Job, ctx: Context):
    async with ctx.lock(job.tenant) as fence:
        await occupy(job.tenant, note=fence, gate=job.gate)
    return fence


@app.agent
def locked_in_thread(job: Job, ctx: Context):
    with ctx.lock(job.tenant) as fence:
        ctx.run(occupy(job.tenant, note=fence))
    return fence


@app.agent
async def twice(name: str, ctx: Context):
    async with ctx.lock(name), ctx.lock(name):
        pass


@app.agent
async def diner(forks: list[str], ctx: Context):
    async with ctx.lock(forks[0]):
        await occupy(forks[2], gate=forks[2])
        async with ctx.lock(forks[1]):
            return ctx.attempt


@app.agent
def diner_in_thread(forks: list[str], ctx: Context):
    with ctx.lock(forks[0]):
        ctx.run(occupy(forks[2], gate=forks[2]))
        with ctx.lock(forks[1]):
            return ctx.attempt


@pytest.fixture(scope="module")
async def client(shared_stack):
    client = await shared_stack.start(app)
    await asyncio.gather(shared_stack.worker(app), shared_stack.worker(app))
    return client


async def finish(client, tasks):
    done = await asyncio.gather(*(client.wait(task.id, 60) for task in tasks))
    assert [task.where for task in done if task.status != "completed"] == []
    return done


async def says(client, task, words):
    async def where():
        return words in (found := (await client.get(task.id)).where) and found

    return await until(where)


async def test_limits_hold_across_workers_and_are_taken_together(client):
    jobs = [{"agent": agent, "input": {"tenant": "a"}} for _ in range(20) for agent in ("render", "both", "store")]
    await finish(client, await client.submit_many(jobs))
    assert most["gpu"] == 1 and most["disk"] <= 2
    await until(lambda: _nothing_held(client))


async def _nothing_held(client):
    return not (await client.locks()).locks


async def test_waiters_are_named_served_in_order_and_not_timed(client, shared_stack):
    entered["gpu"].clear()
    holder = await client.submit(render, Job(tenant="holder", gate="order"))
    await until(lambda: inside["gpu"])
    waiters = [await client.submit(hasty, Job(tenant=str(n))) for n in range(6)]
    where = await says(client, waiters[0], "held by")
    assert f"waiting for limit 'gpu', held by render (step 1 of task {holder.id!r}) on " in where
    await until(lambda: shared_stack.sql("SELECT count(*) FROM tickets WHERE fence IS NULL") == [(6,)])
    [shown] = (await client.locks()).locks
    assert (shown.name, shown.waiting, [party.task for party in shown.holders]) == ("gpu", 6, [holder.id])
    assert [party.task for party in shown.waiters] == [task.id for task in waiters]
    assert (await client.cancel(waiters.pop(2).id)).status == "cancelled"
    await until(lambda: time.time() - waiters[-1].created_at.timestamp() > 2 * hasty.timeout)
    gates["order"].set()
    done = await finish(client, waiters)
    assert entered["gpu"] == ["holder", "0", "1", "3", "4", "5"]
    assert {task.seq for task in done} == {2}


async def test_a_tenants_backlog_starves_nobody(client):
    backlog = await client.submit_many([{"agent": "serve", "input": {"tenant": "big", "gate": "big"}}] * 300)
    await finish(client, [await client.submit(serve, {"tenant": f"small '\0 {n}"}) for n in range(3)])
    assert len(entered["big"]) == 1
    await says(client, backlog[-1], "serve")
    failed = await client.run(serve, {"no": "tenant"})
    assert failed.error.kind == "business" and "The key of limit 'tenant'" in failed.error.message
    await asyncio.gather(*(client.cancel(task.id) for task in backlog))
    await until(lambda: _nothing_held(client))
    assert most["big"] == 1


async def test_a_step_that_no_worker_can_take_keeps_nobody_from_its_limit(client, shared_stack):
    other = App()
    other.agent(render.function, name="elsewhere", uses=[other.limit("gpu", slots=1)])
    holder = await client.submit(render, Job(tenant="holder", gate="orphan"))
    await until(lambda: inside["gpu"])
    worker = await shared_stack.worker(other)
    orphan = await client.submit("elsewhere", Job(tenant="orphan"))
    await says(client, orphan, "held by render")
    await shared_stack.stop(worker)
    gates["orphan"].set()
    await finish(client, [holder, await client.submit(render, Job(tenant="next"))])
    await says(client, orphan, "no live worker")
    await client.cancel(orphan.id)


async def test_a_rate_holds_in_every_window(client):
    done = await finish(client, await client.submit_many({"agent": "call", "input": n} for n in range(9)))
    starts = sorted(task.result for task in done)
    assert all(later - earlier >= 0.5 for earlier, later in zip(starts, starts[3:], strict=False))


async def test_a_lock_has_one_holder_and_fences_rise_even_from_an_empty_database(client, shared_stack):
    jobs = [{"agent": agent, "input": {"tenant": "row/1"}} for agent in ("locked", "locked_in_thread") * 15]
    await finish(client, await client.submit_many(jobs))
    shared_stack.sql("ALTER SEQUENCE fences RESTART")
    await finish(client, [await client.submit(locked, Job(tenant="row/1"))])
    assert most["row/1"] == 1 and len(entered["row/1"]) == 31
    assert entered["row/1"] == sorted(set(entered["row/1"]))
    assert "holds lock 'x' already" in (await client.run(twice, "x")).error.message


async def test_a_forced_release_stops_the_holder_and_serves_the_next(client, shared_stack):
    name = "stuck \x1b[31m"
    holder = await client.submit(locked, Job(tenant=name, gate="forced"))
    await until(lambda: inside[name])
    waiter = await client.submit(locked, Job(tenant=name))
    await says(client, waiter, f"waiting for lock {name!r}, held by locked (step 1 of task {holder.id!r})")
    listed = (await shared_stack.command("locks")).stdout
    assert holder.id in listed and waiter.id in listed and "\x1b" not in listed
    with pytest.raises(NotFound, match="Nobody holds"):
        await client.release(name, fence=1)
    assert holder.id in (await shared_stack.command("locks", "--release", name)).stdout
    [served] = await finish(client, [waiter])
    await until(lambda: len(entered[name]) == 3 and inside[name] == 1)
    gates["forced"].set()
    [again] = await finish(client, [holder])
    assert again.result > served.result
    assert [e["error"]["type"] async for e in client.events(holder.id) if "error" in e] == ["ForcedRelease"]


@pytest.mark.parametrize(("parties", "agent"), [(2, diner), (5, diner), (3, diner_in_thread)])
async def test_a_deadlock_is_broken_at_its_youngest_step(client, parties, agent):
    table = f"table of {parties}"
    forks = [f"fork {n} of {parties}" for n in range(parties)]
    tasks = [await client.submit(agent, [forks[n - 1], forks[n], table]) for n in range(parties)]
    await until(lambda: inside[table] == parties)
    gates[table].set()
    assert [task.result for task in await finish(client, tasks)] == [1] * parties
    errors = [[e["error"] async for e in client.events(task.id) if "error" in e] for task in tasks]
    assert [len(found) for found in errors] == [0] * (parties - 1) + [1]
    assert errors[-1][0]["type"] == "Deadlock"
    assert all(name in errors[-1][0]["message"] for name in [*forks, *(task.id for task in tasks)])
    cycle = (await client.locks()).deadlocks[0].cycle
    assert [(link.task, link.waits_for) for link in cycle] == [(tasks[n].id, forks[n]) for n in range(-1, parties - 1)]


@pytest.mark.parametrize(
    "options",
    [{}, {"slots": 0}, {"slots": 1.5}, {"rate": "5"}, {"rate": "5/ms"}, {"rate": "0/s"}, {"slots": 1, "key": 3}],
)
def test_a_limit_that_makes_no_sense_is_refused(options):
    with pytest.raises(Invalid, match="Limit 'x'"):
        App().limit("x", **options)
