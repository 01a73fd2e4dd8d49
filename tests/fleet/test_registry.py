"""What the registry says of agents and workers."""

import asyncio

from tests.stack import until
from wayline import App


async def test_agents_show_their_contract_load_queue_and_lag_and_a_worker_that_ends_leaves(stack, monkeypatch):
    # A step that is taken straight from Postgres leaves its trigger in the lag.
    monkeypatch.setattr("wayline.agents.worker.intake.OVERLOOKED_SECONDS", 600)
    app, gate = App(), asyncio.Event()

    @app.agent(concurrency=1, capabilities=["shout"], pure=True)
    async def loud(text: str) -> str:
        """Says it louder."""
        await gate.wait()
        return text.upper()

    await stack.api()
    worker, client = await stack.worker(app), stack.client()
    tasks = await client.submit_many({"agent": "loud", "input": "a"} for _ in range(4))

    async def load():
        [agent] = await client.agents()
        return agent.running, agent.queued, agent.lag

    async def load_is(*expected):
        return await load() == expected

    await until(lambda: load_is(1, 3, 3))
    [agent], [shown] = await client.agents(), await client.workers()
    assert (agent.description, agent.capabilities, agent.pure) == ("Says it louder.", ["shout"], True)
    assert (agent.schema, agent.output_schema, agent.workers) == ({"type": "string"}, {"type": "string"}, [worker.id])
    assert (shown.id, shown.agents["loud"].concurrency) == (worker.id, 1)

    gate.set()
    await asyncio.gather(*(client.wait(task.id) for task in tasks))
    await until(lambda: load_is(0, 0, 0))
    await stack.stop(worker)
    assert await client.workers() == []
    assert [(agent.name, agent.workers) for agent in await client.agents()] == [("loud", [])]
