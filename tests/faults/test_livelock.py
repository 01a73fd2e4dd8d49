"""Loops that get nowhere are stopped, and others are left alone."""

import pytest

from wayline import App, Context, Failure, gather, handoff
from wayline.testing import Kit

app = App()


@app.agent
async def ring(at: tuple[int, int]):
    """Counts up to a lap of the given length, and then goes round it."""
    n, lap = at
    return handoff(ring, (n + 1 if n < 0 else (n + 1) % lap, lap))


@app.agent
async def after_you(text: str):
    return handoff(no_after_you, text)


@app.agent
async def no_after_you(text: str):
    return handoff(after_you, text)


@app.agent
async def fanning(_: object):
    return gather([handoff(echo, 1), handoff(echo, 2)], then=fanning)


@app.agent
async def echo(n: int):
    return n


@app.agent
async def rewriting(text: str, ctx: Context):
    ctx.state["draft"] = "the same"
    return handoff(rewriting, text)


@app.agent
async def stalled(n: int, ctx: Context):
    ctx.progress(min(n, 10))
    return handoff(stalled, n + 1)


@app.agent
async def guarded(target: tuple[str, object]):
    return handoff(*target, on_error=decide)


@app.agent
async def decide(failure: Failure):
    return failure.kind


@app.agent
async def counting(n: int):
    return handoff(counting, n - 1) if n else "done"


@app.agent
async def tallying(limit: int, ctx: Context):
    ctx.state["n"] = n = ctx.state.get("n", 0) + 1
    return handoff(tallying, limit) if n < limit else "done"


@app.agent
async def reporting(limit: int, ctx: Context):
    ctx.progress(ctx.step)
    return handoff(reporting, limit) if ctx.step < limit else "done"


@app.agent
async def polling(limit: int, ctx: Context):
    ctx.progress("not yet")
    return handoff(polling, limit, delay=5) if ctx.step < limit else "done"


@pytest.mark.parametrize(
    ("agent", "input", "within"),
    [
        ("after_you", "go on", 20),
        ("ring", (0, 1), 10),
        ("ring", (-30, 7), 100),
        ("fanning", None, 60),
        ("rewriting", "x", 12),
        ("stalled", 0, 17),
    ],
)
def test_a_loop_that_gets_nowhere_fails_into_on_error(agent, input, within):
    with Kit(app) as kit:
        task = kit.run(agent, input)
        assert (task.status, task.error.kind) == ("failed", "livelock")
        assert task.summary.messages <= within
        assert kit.run(guarded, (agent, input)).result == "livelock"


@pytest.mark.parametrize(("agent", "input"), [(counting, 400), (tallying, 400), (reporting, 400), (polling, 700)])
def test_polling_and_loops_that_progress_are_left_alone(agent, input):
    with Kit(app) as kit:
        assert kit.run(agent, input).result == "done"


def test_an_endless_chain_stops_at_its_limit_and_can_be_resumed():
    with Kit(app) as kit:
        task = kit.run(counting, 700)
        assert task.error.type == "ChainTooLong"
        assert kit.wait(kit.retry(task.id).id).result == "done"
