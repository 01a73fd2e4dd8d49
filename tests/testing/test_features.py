"""Limits, locks, subscribers and blobs behave in the kit as they do in a worker."""

import asyncio

import pytest

from wayline import App, Blob, Context, Event, Fail, gather, handoff
from wayline.testing import Kit, explore


@pytest.mark.parametrize(
    ("limit", "seconds"),
    [({"slots": 2}, 30), ({"rate": "2/min"}, 130), ({"slots": 1, "key": lambda number: number % 3}, 20)],
)
def test_limits_hold_on_the_virtual_clock(limit, seconds):
    app = App()

    @app.agent(uses=[app.limit("gpu", **limit)])
    async def render(number: int):
        await asyncio.sleep(10)

    with Kit(app, replace={"start": lambda _: gather([handoff(render, n) for n in range(6)])}) as kit:
        task = kit.submit("start", None)
        kit.advance(1)
        assert "limit 'gpu'" in kit.get(task.id).steps[-1].waits_for
        assert (kit.wait(task.id).status, kit.elapsed) == ("completed", seconds)


def test_a_cancelled_step_leaves_the_line_and_a_missing_key_fails_the_step():
    app = App()

    @app.agent(uses=[app.limit("user", slots=1, key="user")])
    async def serve(request: dict):
        await asyncio.sleep(10)

    with Kit(app) as kit:
        first, second, third = kit.submit_many([{"agent": serve, "input": {"user": "a"}}] * 3)
        kit.advance(1)
        kit.cancel(second.id)
        kit.cancel(first.id)
        assert [task.status for task in kit.wait_many([first.id, third.id])] == ["cancelled", "completed"]
        assert kit.elapsed == 11
        assert "Check its key=" in kit.run(serve, {}).error.message


@pytest.mark.parametrize("threaded", [False, True])
def test_a_deadlock_is_broken_and_named(threaded):
    app = App()

    async def both(names: str, ctx: Context):
        async with ctx.lock(names[0]) as first:
            await asyncio.sleep(1)
            async with ctx.lock(names[1]) as second:
                return second > first

    def both_in_a_thread(names: str, ctx: Context):
        with ctx.lock(names[0]) as first:
            ctx.run(asyncio.sleep(1))
            with ctx.lock(names[1]) as second:
                return second > first

    agent = app.agent(both_in_a_thread if threaded else both)

    def scenario(kit):
        task = kit.run("start", None)
        return task.result, {event["error"]["type"] for event in kit.events(task.id) if "error" in event}

    start = {"start": lambda _: gather([handoff(agent, "ab"), handoff(agent, "ba")])}
    assert explore(app, scenario, runs=4, replace=start) == ([True, True], {"Deadlock"})


def test_a_subscriber_gets_one_task_for_an_event_and_none_for_its_own():
    app = App()

    @app.agent
    def refuse(_):
        raise Fail("no")

    @app.on("task_failed")
    def alarm(event: Event):
        raise Fail(f"{event.agent} said {event.failure.message}")

    with Kit(app) as kit:
        kit.run(refuse, None)
        assert [task.error.message for task in kit.tasks(agent="alarm").tasks] == ["refuse said no"]


def test_blobs_need_no_store(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("WAYLINE_BLOB_URL", raising=False)
    app = App()

    @app.agent
    async def shout(file: Blob) -> Blob:
        return await Blob.aput((await file.aread()).upper())

    with Kit(app) as kit:
        assert Blob(**kit.run(shout, Blob.put(b"hi")).result).read() == b"HI"


def test_a_capability_reaches_each_agent_that_has_it():
    app = App()
    for name in ("small", "large"):
        app.agent(lambda _, ctx: ctx.agent, name=name, capabilities=["summarise"])
    with Kit(app, replace={"start": lambda _: handoff("summarise", None)}) as kit:
        for first in ("summarise", "start"):
            assert {kit.run(first, None).result for _ in range(12)} == {"small", "large"}
