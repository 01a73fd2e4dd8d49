"""Each outcome, through REST on real servers."""

import asyncio

import pytest
from pydantic import BaseModel

from tests.stack import until
from wayline import App, Conflict, Context, Fail, Failure, Invalid, RetryPolicy, ask, gather, handoff, receive

app = App()
broken = set()
paid = []


class Review(BaseModel):
    ok: bool
    by: str


@app.lifespan
async def greeting():
    yield "hello"


@app.agent
async def writer(topic: str, ctx: Context):
    draft = f"{ctx.use(greeting)} {topic}"
    return gather({"facts": handoff(facts, draft), "style": handoff(style, draft)}, then=editor, keep=draft)


@app.agent
async def facts(draft: str, ctx: Context):
    ctx.state.append("seen", "facts")
    return Review(ok="moon" not in draft, by="facts")


@app.agent
def style(draft: str, ctx: Context):
    ctx.state.append("seen", "style")
    return Review(ok=True, by="style")


@app.agent
def editor(reviews: dict[str, Review], kept: str):
    if all(review.ok for review in reviews.values()):
        return kept
    return ask("Publish anyway?", answer=bool, then=publisher, keep=kept)


@app.agent
async def publisher(yes: bool, kept: str):
    return kept.upper() if yes else None


async def pay(name: str) -> int:
    paid.append(name)
    return len(name)


@app.agent(retry=RetryPolicy(attempts=2, first=0.01))
async def flaky(name: str, ctx: Context):
    size = await ctx.once("pay", pay, name)
    if name in broken:
        raise ValueError(f"{name} is broken")
    return size


@app.agent
async def slow(seconds: float):
    await asyncio.sleep(seconds)
    return seconds


@app.agent
async def refuse(_: None):
    raise Fail("no")


@app.agent
async def explain(failure: Failure):
    return [failure.kind, failure.values]


@app.agent
async def play(name: str):
    match name:
        case "race":
            return gather([handoff(slow, 600), handoff(refuse, None), handoff(slow, 0.3)], need=1)
        case "timeout":
            return gather({"quick": handoff(slow, 0), "slow": handoff(slow, 600)}, timeout=3, on_error=explain)
        case "mail":
            return gather([receive(), receive()])
        case "debits":
            return gather([handoff(debit, 1) for _ in range(30)])


@app.agent
async def debit(amount: int, ctx: Context):
    balance = ctx.state.get("balance", 100)
    await asyncio.sleep(0)
    ctx.state["balance"] = balance - amount


@pytest.fixture(scope="module")
async def client(shared_stack):
    return await shared_stack.start(app)


async def test_values_flow_through_a_gather_to_the_result(client):
    task = await client.run(writer, "tides")
    assert (task.status, task.result, task.steps) == ("completed", "hello tides", [])
    assert sorted(task.state["seen"]) == ["facts", "style"]
    assert [event["seq"] async for event in client.events(task.id)] == [1, 2, 3, 4, 5]


async def test_a_question_takes_one_answer_of_its_type(client):
    task = await client.run(writer, "moon")
    assert (task.status, task.where) == ("waiting", "waiting for an answer: Publish anyway?")
    step = task.steps[0].step
    with pytest.raises(Invalid, match="boolean"):
        await client.answer(task.id, step, "maybe")
    await client.answer(task.id, step, True)
    with pytest.raises(Conflict):
        await client.answer(task.id, step, False)
    assert (await client.wait(task.id)).result == "HELLO MOON"


async def test_a_failed_task_has_its_traceback_and_resumes_without_paying_again(client):
    broken.add("pump")
    task = await client.run(flaky, "pump")
    assert (task.status, task.error.attempts) == ("failed", 2)
    assert 'raise ValueError(f"{name} is broken")' in task.error.traceback
    broken.clear()
    await client.retry(task.id)
    assert (await client.wait(task.id)).result == 4
    assert paid.count("pump") == 1


async def test_need_outlives_a_failed_branch_and_stops_the_loser(client):
    task = await client.run(play, "race")
    assert task.result == [0.3]

    async def stopped():
        return not (await client.get(task.id)).steps

    await until(stopped)


async def test_a_timeout_carries_the_values_that_arrived(client):
    assert (await client.run(play, "timeout")).result == ["timeout", {"quick": 0}]


async def test_messages_are_taken_in_order_and_a_repeated_id_is_one(client):
    task = await client.submit(play, "mail", delay=0.3)
    for id in ("a", "a", "b"):
        await client.send(task.id, id, message_id=id)
    assert [event async for event in client.events(task.id, follow=True)][-1]["status"] == "completed"
    assert (await client.get(task.id)).result == ["a", "b"]


async def test_parallel_debits_lose_no_update(client):
    assert (await client.run(play, "debits")).state == {"balance": 70}


async def test_a_fork_reuses_earlier_work(client):
    task = await client.run(writer, "tides")
    fork = await client.wait((await client.fork(task.id, 4, {"facts": {"ok": False, "by": "me"}})).id)
    assert (fork.status, fork.state, fork.origin.task) == ("waiting", task.state, task.id)
    assert (await client.cancel(fork.id)).status == "cancelled"
    await client.delete(fork.id)
    assert fork.id not in [listed.id for listed in (await client.tasks()).tasks]
