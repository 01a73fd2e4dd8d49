"""The kit, as a user's tests use it."""

import asyncio
import subprocess
import sys
import threading
import time

import pytest

from tests.pipeline import test_outcomes as real
from wayline import App, Conflict, Context, Failure, Invalid, NotFound, Retry, ask, gather, handoff, receive
from wayline.testing import Diverged, Kit, Stuck, explore

app = App()


@app.agent
async def nap(seconds: float):
    await asyncio.sleep(seconds)
    return seconds


@app.agent
async def echo(value):
    return value


@app.agent
async def kind(failure: Failure):
    return failure.type


def playing(outcome, **options):
    """A kit whose agent `start` returns `outcome()`."""
    return Kit(app, replace={"start": lambda _: outcome()}, **options)


@pytest.fixture
def kit():
    with Kit(real.app, app) as kit:
        yield kit


def test_it_imports_no_server_library():
    code = (
        "import sys, wayline.testing; print({'fastapi', 'sqlalchemy', 'confluent_kafka', 'psycopg'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_pipeline_runs_with_its_lifespans_and_threads(kit):
    task = kit.run(real.writer, "tides")
    assert (task.status, task.result, task.state) == ("completed", "hello tides", {"seen": ["facts", "style"]})
    assert kit.route(task.id) == ["writer", "facts", "style", "editor"]
    assert [event["seq"] for event in kit.events(task.id, after=3)] == [4, 5]


async def test_it_works_inside_an_async_test():
    with Kit(real.app) as kit:
        assert kit.run(real.play, "race").result == [0.3]


def test_answers_by_hand_are_checked_as_the_api_checks_them(kit):
    task = kit.run(real.writer, "moon")
    assert task.where == "waiting for an answer: Publish anyway?"
    with pytest.raises(Invalid, match="boolean"):
        kit.answer(task.id, task.steps[0].step, "maybe")
    kit.answer(task.id, task.steps[0].step, True)
    with pytest.raises(Conflict):
        kit.answer(task.id, task.steps[0].step, True)
    assert kit.wait(task.id).result == "HELLO MOON"


@pytest.mark.parametrize("answers", [[True], {"Publish anyway?": True}, lambda question: "Publish" in question])
def test_scripted_answers(kit, answers):
    assert kit.run(real.writer, "moon", answers=answers).result == "HELLO MOON"


def test_a_script_that_runs_out_leaves_the_task_waiting(kit):
    task = kit.run(real.play, "mail", messages=["a"])
    assert task.where == "waiting for a message"
    assert kit.send(task.id, "b").result == ["a", "b"]


def test_sleeps_delays_and_backoff_take_only_virtual_time(kit):
    assert kit.run(nap, 1000, delay=400 * 86_400).result == 1000
    assert kit.elapsed == 400 * 86_400 + 1000
    kit.replace(echo, lambda _: 1 / 0)
    assert kit.run(echo, 1).error.attempts == 5
    assert kit.elapsed == 400 * 86_400 + 1000 + 1 + 2 + 4 + 8


def test_a_step_that_hangs_times_out(kit):
    assert kit.run(nap, 10**6).error.type == "StepTimeout"


def test_a_question_times_out_only_when_the_clock_is_moved():
    with playing(lambda: ask("?", timeout=60, on_error=kind)) as kit:
        task = kit.run("start", None)
        kit.advance(59)
        assert kit.get(task.id).status == "waiting"
        kit.advance(1)
        assert kit.get(task.id).result == "Timeout"


def test_cancel_tells_asked_to_stop_from_stopped(kit):
    task = kit.submit(nap, 100)
    with pytest.raises(TimeoutError, match="running in nap on kit for 5 s"):
        kit.wait(task.id, timeout=5)
    assert kit.cancel(task.id).where == "cancelled: 1 running step asked to stop"
    assert kit.wait(task.id).where == "cancelled: every step has stopped"


def test_retry_fork_and_delete(kit):
    kit.replace(real.style, lambda _: 1 / 0)
    task = kit.run(real.writer, "tides")
    kit.replace(real.style, real.style)
    kit.retry(task.id)
    assert kit.wait(task.id).result == "hello tides"
    with pytest.raises(Invalid, match="input of editor"):
        kit.fork(task.id, 4, 7)
    fork = kit.wait(kit.fork(task.id, 4, {"facts": {"ok": False, "by": "me"}}).id)
    assert (fork.status, fork.origin.task) == ("waiting", task.id)
    kit.delete(task.id)
    assert [listed.id for listed in kit.tasks().tasks] == [fork.id]
    with pytest.raises(NotFound):
        kit.get(task.id)


def test_a_budget_holds_the_task_until_it_is_raised(kit):
    def spender(_, ctx):
        ctx.spend(tokens=10)
        return handoff(echo, "done")

    kit.replace("spender", spender)
    task = kit.run("spender", None, budget={"tokens": 10})
    assert task.where.startswith("out of budget")
    kit.set_budget(task.id, tokens=11)
    assert kit.wait(task.id).result == "done"


def test_submits_are_checked_and_idempotent(kit):
    assert kit.run(echo, 1, id=7).seq == kit.run(echo, 1, id="7").seq
    with pytest.raises(Conflict):
        kit.submit(echo, 2, id=7)
    with pytest.raises(Invalid, match="Did you mean 'echo'"):
        kit.submit("ecco", 1)
    with pytest.raises(Invalid, match="input of nap"):
        kit.submit(nap, "long")
    assert kit.run(nap, 10, deadline=5).error.type == "Timeout"


def test_stand_ins_get_typed_values_and_replaced_lifespans_never_start():
    hooked = App()

    @hooked.lifespan
    def model():
        raise AssertionError("started")
        yield

    @hooked.agent
    def use(review: real.Review, ctx: Context) -> str:
        return ctx.use(model)

    with Kit(hooked, replace={model: "fake"}) as kit:
        assert kit.run(use, {"ok": True, "by": "me"}).result == "fake"
        kit.replace(use, lambda review: review.by)
        assert kit.run(use, {"ok": True, "by": "me"}).result == "me"
        kit.replace(use, lambda review: review.ok)
        assert "The value of use does not fit" in kit.run(use, {"ok": True, "by": "me"}).error.message


def test_a_stuck_task_says_where_and_what_to_do():
    with playing(lambda: handoff("ecco", 1)) as kit, pytest.raises(Stuck, match=r"(?s)no live worker.*mean 'echo'"):
        kit.run("start", None)


def test_an_endless_loop_is_reported(kit, monkeypatch):
    async def poll(_):
        raise Retry("not yet", after=5)

    monkeypatch.setattr("wayline.testing.world._JUMPS", 50)
    kit.replace(echo, poll)
    with pytest.raises(Stuck, match=r"(?s)jumped 50 times.*not yet"):
        kit.run(echo, 1)


def test_a_thread_can_await_on_the_virtual_clock(kit):
    kit.replace(echo, lambda _, ctx: ctx.run(asyncio.sleep(900, "woke")))
    assert (kit.run(echo, 1).result, kit.elapsed) == ("woke", 900)


def test_a_thread_that_never_returns_can_lose_a_race(monkeypatch):
    started, stopped = threading.Event(), threading.Event()

    async def win(seconds):
        assert await asyncio.to_thread(started.wait, 30)
        return await asyncio.sleep(seconds, seconds)

    def spin(_, ctx):
        started.set()
        while not ctx.stopping:
            time.sleep(0.001)
        stopped.set()

    monkeypatch.setattr("wayline.testing.clock._ALONE_SECONDS", 0.01)
    with playing(lambda: gather([handoff("spin", 1), handoff(nap, 0.02)], need=1)) as kit:
        kit.replace("spin", spin)
        kit.replace(nap, win)
        assert kit.run("start", None).result == [0.02]
        assert stopped.wait(30)


def test_time_does_not_jump_over_a_socket(kit):
    async def call(_):
        async def serve(reader, writer):
            await asyncio.to_thread(time.sleep, 0.02)
            writer.write(b"hi")
            writer.close()

        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server, asyncio.timeout(30):
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            text = await reader.read()
            writer.close()
            return text.decode()

    kit.replace(echo, call)
    task = kit.run(echo, 1)
    assert (task.result, task.seq) == ("hi", 2)


def test_concurrency_is_kept():
    narrow = App()
    narrow.agent(nap.function, concurrency=2)
    with Kit(narrow, replace={"start": lambda _: gather([handoff(nap, 10) for _ in range(6)])}) as kit:
        kit.run("start", None)
        assert kit.elapsed == 30


def test_explore_meets_stale_reads_and_crashes_and_finds_one_result():
    seen = set()

    def scenario(kit):
        task = kit.run("start", None)
        seen.update(event["type"] for event in kit.events(task.id))
        return task.state

    debits = {"start": lambda _: gather([handoff(real.debit, 20), handoff(real.debit, 40)])}
    assert explore(real.app, scenario, runs=10, replace=debits) == {"balance": 40}
    assert {"step_went_stale", "step_interrupted"} <= seen


def test_explore_names_a_seed_that_reproduces_a_race():
    def race():
        return gather([handoff(echo, "a"), handoff(echo, "b")], need=1)

    with pytest.raises(Diverged, match=r"gave .*\['b'\].*Kit\(app, seed=\d+, crash=True\)") as caught:
        explore(app, lambda kit: kit.run("start", None), runs=20, replace={"start": lambda _: race()})
    for seed in range(20):
        with playing(race, seed=seed, crash=True) as kit:
            assert kit.run("start", None).result == ["b" if seed in caught.value.seeds else "a"]


@pytest.mark.parametrize("recorded", [False, True])
def test_explore_finds_an_effect_that_a_crash_doubles(recorded):
    def scenario(kit):
        charges = []

        async def charge(amount, ctx):
            await ctx.once("charge", charges.append, amount) if recorded else charges.append(amount)
            return receive()

        kit.replace(echo, charge)
        kit.run(echo, 5, messages=["thanks"])
        return charges

    if recorded:
        assert explore(app, scenario, runs=2) == [5]
    else:
        with pytest.raises(Diverged, match=r"\[5, 5\]"):
            explore(app, scenario, runs=2)
