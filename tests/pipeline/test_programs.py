"""Generated programs on two workers, where a task is loaded in parts and one round holds many of its commands."""

import asyncio
import os
import random
from collections import Counter
from contextlib import suppress

from tests.pipeline.programs import NEVER, app, evaluate, generate, mended
from tests.stack import until
from wayline import Conflict

FIRST, LAST = map(int, os.environ.get("PROGRAM_SEEDS", "0-30").split("-"))


async def drive(client, id, cancel_at=None):
    """Answer, write to and retry a task until it has ended and all its steps have stopped."""

    async def ended():
        task = await client.get(id)
        moves = []
        if cancel_at is not None and task.seq >= cancel_at:
            moves.append(client.cancel(id))
        elif task.status == "failed":
            assert task.error.message == "until it is retried"
            mended.update((id, step.step) for step in task.steps if step.state == "failed")
            moves.append(client.retry(id))
        for step in task.steps:
            if step.state == "asking" and step.question != NEVER:
                moves.append(client.answer(id, step.step, step.question + 1))
            elif step.state == "receiving":
                moves.append(client.send(id, "hello"))
        await asyncio.gather(*map(unless_late, moves))
        await asyncio.sleep(0.05)
        return task.status in ("completed", "cancelled") and not task.steps and task

    return await until(ended)


async def unless_late(move):
    with suppress(Conflict):
        await move


async def check_seed(client, seed):
    choose = random.Random(seed)
    program = generate(choose, choose.randint(3, 6))
    id = (await client.submit("work", program, id=f"seed-{seed}")).id
    task = await drive(client, id, choose.choice([None, None, None, choose.randrange(20)]))
    assert task.status == "cancelled" or task.result == evaluate(program), id

    events = [event async for event in client.events(id)]
    opened = [step for event in events for step in event.get("opened", ())]
    closed = [number for event in events for number in event.get("closed", ())]
    assert sorted(step["number"] for step in opened) == sorted(closed), id
    settled = [event["step"] for event in events if event["type"] == "step_settled" and event["agent"] == "work"]
    assert task.state.get("seen", []) == settled, id
    assert task.state.get("added", 0) == task.state.get("counted", 0) == len(set(settled)), id

    step = choose.choice([step["number"] for step in opened if step.get("agent")])
    fork = await drive(client, (await client.fork(id, step, fork_id=f"{id}-fork")).id)
    assert fork.result == evaluate(program), fork.id
    assert fork.state["added"] == fork.state["counted"] == len(set(fork.state["seen"])), fork.id
    return Counter(event["type"] for event in events)


async def test_generated_programs_give_the_right_result_and_verify(stack):
    client, _ = await asyncio.gather(stack.start(app), stack.worker(app))
    kinds = sum(await asyncio.gather(*(check_seed(client, seed) for seed in range(FIRST, LAST))), Counter())
    assert {"step_went_stale", "join_timed_out", "step_stopped", "task_retried", "task_cancelled"} <= kinds.keys()
    assert not stack.sql("SELECT key FROM steps UNION SELECT key FROM entries WHERE key ~ '/(branches|calls)'")
    await stack.drained()
    verified = await stack.command("replay", "--verify")
    assert verified.returncode == 0, verified.stdout + verified.stderr
