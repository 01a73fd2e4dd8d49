"""The three kinds of error, dead letters and the circuit breaker, on two workers."""

import asyncio
import json
from collections import Counter

import httpx
import pytest

from tests.stack import until
from wayline import App, Breaker, Critical, Fail, Retry, RetryPolicy, handoff

app = App()
quick = RetryPolicy(attempts=3, first=0.01)
runs = Counter()
down = set()
provider = app.limit("provider", slots=4)
ERRORS = {
    "transient": OSError,
    "business": Fail,
    "critical": Critical,
    "denied": PermissionError,
    "classified": LookupError,
}


@app.classify
def lookups_are_final(error):
    return "business" if isinstance(error, LookupError) else Retry(after=0.01) if type(error) is EOFError else None


@app.agent
async def opening(kind: str):
    runs["opening", kind] += 1
    return handoff(raising, kind)


@app.agent(retry=quick)
async def raising(kind: str):
    runs[kind] += 1
    if kind == "busy" and runs[kind] < 6:
        raise EOFError
    if kind in ERRORS and "mended" not in runs:
        raise ERRORS[kind](f"try {runs[kind]}")


@app.agent(concurrency=1, retry=RetryPolicy(first=600))
async def narrow(fails: bool):
    assert not fails


async def depend(name, poison):
    runs[name] += 1
    if name in down or poison:
        raise ConnectionRefusedError("nobody listens")


patient = {"retry": RetryPolicy(attempts=3, first=0.5), "breaker": Breaker(failures=3, first=0.1, longest=0.3)}


@app.agent(concurrency=5, **patient)
async def plain(poison: bool):
    await depend("plain", poison)


@app.agent(uses=[provider], **patient)
async def limited(poison: bool):
    await depend("limited", poison)


@app.agent(retry=quick)
async def by_default(bug: bool):
    raise TypeError("a bug") if bug else ConnectionResetError("poison")


@app.agent(retry=quick, breaker=Breaker(failures=2, first=0.1, patience=5))
async def hopeless(poison: bool):
    await depend("hopeless", poison)


@pytest.fixture(scope="module")
async def workers(shared_stack):
    return await asyncio.gather(shared_stack.worker(app), shared_stack.worker(app))


@pytest.fixture(scope="module")
async def client(shared_stack, workers):
    await shared_stack.api()
    return shared_stack.client()


async def test_each_kind_of_error_is_retried_or_not_and_ends_as_a_dead_letter(client, shared_stack, workers):
    tasks = {kind: await client.run(opening, kind) for kind in ERRORS}
    assert {kind: (task.error.kind, runs[kind]) for kind, task in tasks.items()} == {
        "transient": ("transient", 3),
        "business": ("business", 1),
        "critical": ("critical", 1),
        "denied": ("critical", 1),
        "classified": ("business", 1),
    }
    assert sum(worker.lanes["raising"].critical for worker in workers) == 2
    errors = [event["error"]["message"] async for event in client.events(tasks["transient"].id) if "error" in event]
    assert errors == ["try 1", "try 2", "try 3"]
    assert (await client.run(raising, "busy")).status == "completed"

    async def letters(**query):
        return json.loads(await client.transport.call("GET", "dead-letters", query={"agent": "opening", **query}))

    page = await letters(limit=3)
    listed = page["dead_letters"] + (await letters(cursor=page["next"]))["dead_letters"]
    assert [letter["task"] for letter in listed] == [task.id for task in reversed(tasks.values())]
    assert {letter["error"]["agent"] for letter in listed} == {"raising"}
    await shared_stack.drained()
    copied = {record.key().decode() for record in await asyncio.to_thread(shared_stack.records, "dead-letters")}
    assert copied >= {task.id for task in tasks.values()}

    runs["mended"] = 1
    await client.retry(tasks["transient"].id)
    assert (await client.wait(tasks["transient"].id)).status == "completed"
    assert runs["opening", "transient"] == 1 and len((await letters())["dead_letters"]) == 4


async def test_a_backoff_holds_no_slot(client):
    waiting = await client.submit_many([{"agent": "narrow", "input": True}] * 4)
    assert (await client.run(narrow, False)).status == "completed"

    async def backing_off():
        return all(["attempt 2 of 5, after AssertionError" in (await client.get(task.id)).where for task in waiting])

    await until(backing_off)


@pytest.mark.parametrize("agent", ["plain", "limited"])
async def test_steps_wait_out_an_outage_without_attempts_or_events(client, workers, agent):
    down.add(agent)
    early = await client.submit_many([{"agent": agent, "input": False}] * 10)
    await until(lambda: all(worker.lanes[agent].circuit.open for worker in workers))
    before = runs[agent]
    tasks = await client.submit_many([{"agent": agent, "input": False}] * 40)

    async def explained():
        return "circuit breaker is open, after ConnectionRefusedError" in (await client.get(tasks[20].id)).where

    await until(explained)
    assert [(breaker.agent, breaker.state) for breaker in (await client.locks()).breakers] == [(agent, "open")]
    await until(lambda: runs[agent] >= before + 4)
    waiting = [await client.get(task.id) for task in tasks]
    assert {task.steps[0].attempt for task in waiting} == {1}
    assert sum(task.seq - 1 for task in waiting) <= runs[agent] - before < len(tasks)
    down.remove(agent)
    assert {(await client.wait(task.id, 60)).status for task in early + tasks} == {"completed"}
    assert (await client.locks()).breakers == []
    assert sum(worker.lanes[agent].circuit.openings for worker in workers) == 1


async def test_a_bug_and_a_few_poison_inputs_leave_the_default_breaker_closed(client, workers):
    tasks = await client.submit_many({"agent": "by_default", "input": n >= 5} for n in range(50))
    assert {(await client.wait(task.id, 60)).error.attempts for task in tasks} == {3}
    assert not any(worker.lanes["by_default"].circuit.openings for worker in workers)


async def test_poison_that_opens_a_breaker_blocks_no_healthy_step_and_still_fails(client, workers):
    poison = await client.submit_many([{"agent": "hopeless", "input": True}] * 8)
    await until(lambda: all(worker.lanes["hopeless"].circuit.open for worker in workers))
    assert (await client.run(hopeless, False)).status == "completed"
    assert {(await client.wait(task.id, 60)).error.type for task in poison} == {"ConnectionRefusedError"}


def test_an_outage_is_told_from_a_bug():
    def status(code):
        return httpx.HTTPStatusError("", request=None, response=httpx.Response(code))

    wrapped = RuntimeError()
    wrapped.__cause__ = TimeoutError()
    assert all(map(Breaker().is_outage, [httpx.ConnectError(""), httpx.ReadTimeout(""), status(503), wrapped]))
    assert not any(map(Breaker().is_outage, [KeyError(), status(404), FileNotFoundError()]))
    assert Breaker(on=KeyError).is_outage(KeyError())


def test_the_default_backoff_doubles_with_jitter():
    for attempt, seconds in enumerate([1, 2, 4, 8, 16, 30, 30], 1):
        delays = [RetryPolicy(attempts=9).delay(attempt) for _ in range(50)]
        assert 0.8 * seconds <= min(delays) < max(delays) <= 1.2 * seconds
    assert RetryPolicy().delay(5) is None
