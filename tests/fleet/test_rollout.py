"""Routes, checks, shadows and splits on real servers."""

import asyncio
import json
from collections import Counter

import pytest

from tests.fleet import rollout_app
from tests.fleet.rollout_app import app
from tests.stack import until
from wayline import App, Invalid, gather, handoff

STAGES = [
    "{to: writer}",
    "{check: writer_v2}",
    "{shadow: writer_v2}",
    "{to: {writer: 90, writer_v2: 10}}",
    "{to: writer_v2}",
    "{to: writer}",
]


async def apply(client, route, *workers):
    await client.apply_routes(f"routes:\n  writer: {route}")
    for worker in workers:
        await worker.engine.registry.refresh()


async def compared(client, mode, trials):
    async def found():
        return next((c for c in await client.compare_routes(samples=9) if c.mode == mode and c.trials >= trials), None)

    return await until(found)


@pytest.mark.parametrize("split", [1000, pytest.param(10_000, marks=pytest.mark.slow)])
async def test_an_agent_goes_to_version_2_and_back_under_load_with_no_failed_task(stack, split):
    _, old, _ = await asyncio.gather(
        stack.api(), stack.worker(app, ["front", "writer"]), stack.worker(app, ["writer_v2"])
    )
    client, done, shares = stack.client(), False, []

    async def load():
        while not done:
            for task in await asyncio.gather(*(client.run("front", "x") for _ in range(10))):
                assert (task.status, task.result) == ("completed", "dry x")

    loading = asyncio.create_task(load())
    for stage, route in enumerate(STAGES):
        await apply(client, route, old)
        ids = [f"{stage}-{n}" for n in range(split if "90" in route else 50)]
        await client.submit_many({"agent": "front", "input": id, "id": id} for id in ids)
        tasks = await asyncio.gather(*map(client.wait, ids))
        assert [task.result for task in tasks] == [f"dry {id}" for id in ids]
        shares.append(sum(task.usage.tokens == 7 for task in tasks) / len(tasks))
        if (mode := route[1:].partition(":")[0]) != "to":
            comparison = await compared(client, mode, 50)
            assert (comparison.agreed, comparison.differences) == (comparison.trials, [])
    done = True
    await loading

    assert shares == [0, 0, 0, pytest.approx(0.1, abs=0.02), 1, 0]
    assert (comparison.real.cost, comparison.tried.cost, comparison.tried.tokens) == (0, 0.5, 7)
    assert stack.sql("SELECT DISTINCT status FROM tasks") == [("completed",)]
    [step] = [event async for event in client.events("4-0")][1]["opened"]
    assert (step["route"], step["agent"]) == ("writer", "writer_v2")


async def test_a_shadow_changes_nothing_whatever_it_does(stack):
    # The real worker has the shadow too, and would end this process if it ever ran it.
    _, real, shadow = await asyncio.gather(
        stack.api(),
        stack.worker(app, ["front", "writer", "wild"]),
        stack.spawn_worker(rollout_app.__file__, "--agents", "wild,strict", lease_seconds=3),
    )
    client = stack.client()

    async def run(topic):
        task = await client.run("front", topic, id=topic, budget={"tokens": 5})
        assert (task.status, task.result, task.state) == ("completed", f"dry {topic}", {"tone": "dry"})
        assert (task.seq, task.summary.messages, task.usage.tokens, task.steps) == (3, 2, 0, [])

    await apply(client, "{shadow: wild, check: strict}", real)
    await asyncio.gather(*map(run, ["agree", "differ", "raise", "hang"]))
    found = await compared(client, "shadow", 4)
    assert (found.agreed, found.real.errors, found.tried.errors) == (1, 0, 2)
    assert {d.task: d.tried.get("error") or d.tried["handoff"] for d in found.differences} == {
        "differ": "writer",
        "raise": "Fail",
        "hang": "StepTimeout",
    }
    check = await compared(client, "check", 4)
    assert check.agreed == 0
    assert "topics: Field required" in check.differences[0].tried["message"]

    await run("kill")
    await shadow.ended()
    assert (await compared(client, "shadow", 5)).lost == 1
    await run("alone")
    assert "strict gets no trials" in (await client.routes()).routes[0].warnings[0]
    assert stack.sql("SELECT count(*), max(seq) FROM tasks") == [(6, 3)]

    await stack.drained()
    assert (await stack.command("replay", "--verify")).returncode == 0
    shown = (await stack.command("routes", "compare", "writer")).stdout
    assert "writer: shadow wild agreed on 1 of 5 steps (20%)" in shown
    await client.delete("differ")
    assert stack.sql("SELECT key FROM trials WHERE key LIKE 'differ/%'") == []


async def test_a_capability_goes_to_live_agents_and_queued_steps_leave_one_that_dies(stack):
    app, gate = App(), asyncio.Event()

    @app.agent(capabilities=["speak"])
    async def quick(n: int):
        return "quick"

    @app.agent(capabilities=["speak"], concurrency=1)
    async def slow(n: int):
        await gate.wait()
        return "slow"

    @app.agent(hands_to=["speak"])
    async def boss(target: str):
        return gather([handoff("speak", 1), handoff("speak", 1, then=target)])

    await asyncio.gather(stack.api(), stack.worker(app, ["boss"]))
    client = stack.client()
    early = await client.submit("boss", "speak")
    await until(lambda: stack.sql("SELECT 1 FROM steps WHERE agent = 'speak'"))
    await client.cancel((await client.submit("boss", "speak")).id)
    await stack.worker(app, ["quick"])
    # Its first steps waited for a name that no agent had yet. The last gets a string where it wants a number.
    assert "The input of quick" in (await client.wait(early.id)).error.message
    assert "boss may not hand work to quick" in (await client.run("boss", "quick")).error.message

    doomed = await stack.worker(app, ["slow"])
    await client.workers()
    tasks = await client.submit_many({"agent": "speak", "input": n, "id": n} for n in range(40))
    assert min(Counter(task.steps[0].agent for task in tasks)[name] for name in ("quick", "slow")) > 10
    await stack.stop(doomed)
    assert {(await client.wait(task.id)).result for task in tasks} == {"quick"}
    with pytest.raises(Invalid, match="input does not fit the input of quick"):
        await client.submit("speak", "one")


async def test_the_commands_apply_a_file_and_a_wrong_one_leaves_the_old_routes(stack):
    await stack.start(app)
    file = stack.folder / "routes.yaml"
    file.write_text("routes:\n  writer:\n    to: {writer: 3, writer_v2: 1}\n    shadow: wild\n", encoding="utf-8-sig")
    applied = await stack.command("routes", "apply", file.name)
    assert "writer 75%, writer_v2 25%  shadow wild on 100%" in applied.stdout
    assert "wild gets no trials until it has a worker of its own" in applied.stderr

    file.write_text("routes:\n  front: {to: writer}\n  writer: {to: nobody}\n")
    refused, dry = await asyncio.gather(
        stack.command("routes", "apply", file.name),
        stack.command("routes", "apply", "-", "--dry-run", input="routes: {}"),
    )
    assert (refused.returncode, dry.returncode) == (1, 0)
    assert "routes.yaml, line 3: There is no agent 'nobody'" in refused.stderr
    routes, agents, workers = await asyncio.gather(
        stack.command("routes", "--json"), stack.command("agents"), stack.command("workers")
    )
    assert [(route["name"], route["shadow"]) for route in json.loads(routes.stdout)["routes"]] == [("writer", "wild")]
    assert "0/2,000" in agents.stdout
    assert "writer_v2@2" in workers.stdout
