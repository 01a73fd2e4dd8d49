"""The limits that an app may adjust: just within each works, just beyond fails, and replay agrees with both."""

import asyncio

import pytest

from wayline import App, RetryPolicy, gather, handoff
from wayline.engine.replay import verify
from wayline.testing import Kit


def build(**limits):
    app = App(**limits)

    @app.agent
    async def chain(steps: int):
        return handoff(chain, steps - 1) if steps > 1 else "done"

    @app.agent
    async def spread(steps: int):
        return gather([handoff(chain, 1) for _ in range(steps - 1)])

    @app.agent(retry=RetryPolicy(attempts=1))
    async def nap(seconds: float):
        await asyncio.sleep(seconds)

    return app


async def test_adjusted_limits_on_real_servers(stack):
    client = await stack.start(build(max_chain=7, max_steps=20, step_timeout=4))
    cases = [("chain", 7, 8, "ChainTooLong"), ("spread", 20, 21, "TooManySteps"), ("nap", 1, 30, "StepTimeout")]
    for agent, within, beyond, error in cases:
        done, failed = await asyncio.gather(client.run(agent, within), client.run(agent, beyond))
        assert (done.status, failed.status) == ("completed", "failed"), (done.error, failed.result)
        assert failed.error.type == error
    await stack.drained()
    assert (await verify(stack.settings())).differences == []


def test_an_adjusted_timeout_is_exact():
    with Kit(build(step_timeout=4)) as kit:
        assert kit.run("nap", 3.9).status == "completed"
        assert kit.run("nap", 4.1).error.type == "StepTimeout"


@pytest.mark.parametrize(
    ("agent", "within", "beyond", "error"), [("chain", 500, 501, "ChainTooLong"), ("nap", 1799, 1801, "StepTimeout")]
)
def test_the_defaults(agent, within, beyond, error):
    with Kit(build()) as kit:
        assert kit.run(agent, within).status == "completed"
        assert kit.run(agent, beyond).error.type == error
