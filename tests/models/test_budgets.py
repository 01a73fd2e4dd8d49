"""Usage, and budgets that stop it."""

import asyncio
from collections import defaultdict

import pytest

from tests.stack import until
from wayline import App, Context, Fail, Invalid, RetryPolicy, gather, handoff

app = App()
started = defaultdict(int)


@app.agent
async def supervisor(round: int):
    return gather([handoff(spender, round) for _ in range(3)], then=again)


@app.agent
async def spender(round: int, ctx: Context):
    started[ctx.task_id] += 1
    ctx.spend(tokens=100, cost=0.1)
    return round


@app.agent
async def again(rounds: list[int]):
    return handoff(supervisor, rounds[0] + 1)


@app.agent
async def branches(_: None):
    return gather([handoff(wasteful, "fail", on_error=ignore), handoff(wasteful, "retry")])


@app.agent(retry=RetryPolicy(first=0))
def wasteful(how: str, ctx: Context):
    ctx.spend(tokens=1)
    if how == "fail" or ctx.attempt < 3:
        raise Fail("no") if how == "fail" else ConnectionError()


@app.agent
async def ignore(failure):
    return None


@app.agent
async def endless(tokens, ctx: Context):
    ctx.spend(tokens=tokens)
    await asyncio.Future()


@pytest.mark.parametrize(("limit", "unit"), [("tokens", 100), ("cost", 0.1)])
async def test_a_runaway_stops_at_its_budget_and_goes_on_when_it_is_raised(client, limit, unit):
    task = await client.run("supervisor", 0, budget={limit: 10 * unit})
    for steps in (10, 30):
        assert task.status == "waiting"
        assert task.where.startswith("out of budget")
        # The step that reaches the limit has at most two others in flight beside it.
        assert steps <= started[task.id] <= steps + 2
        assert getattr(task.usage, limit) == pytest.approx(started[task.id] * unit)
        await client.set_budget(task.id, **{limit: 30 * unit})
        task = await client.wait(task.id)
    assert (await client.cancel(task.id)).status == "cancelled"


async def test_usage_is_summed_over_branches_and_failed_attempts(client):
    task = await client.run("branches", None)
    assert (task.status, task.usage.tokens) == ("completed", 4)


async def test_a_retry_does_not_start_past_the_budget(client):
    task = await client.run("wasteful", "retry", budget={"tokens": 2})
    assert (task.status, task.usage.tokens) == ("waiting", 2)
    await client.set_budget(task.id)
    assert (await client.wait(task.id)).status == "completed"


async def test_a_budget_of_nothing_starts_nothing(client):
    task = await client.run("spender", 0, budget={"tokens": 0})
    assert (task.status, task.steps[0].state, started[task.id]) == ("waiting", "held", 0)


async def test_a_running_step_reports_its_usage_once(client):
    task = await client.submit("endless", 7)

    async def shows(condition):
        return condition(await client.get(task.id))

    await until(lambda: shows(lambda task: task.usage.tokens == 7))
    await client.cancel(task.id)
    await until(lambda: shows(lambda task: not task.steps))
    assert (await client.get(task.id)).usage.tokens == 7


async def test_bad_amounts_are_refused(client):
    assert "neither negative" in (await client.run("endless", None)).error.message
    for budget in ({"tokens": -1}, {"dollars": 1}):
        with pytest.raises(Invalid):
            await client.submit("spender", 0, budget=budget)
