"""How long recovery takes with the default settings, on three workers: `python -m benchmarks.recovery`."""

import asyncio
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.harness import deployed, local_servers
from tests.faults.apps import starts, until_exists
from tests.stack import until
from wayline import App, Context

app = App()
gpu = app.limit("gpu", slots=1)
ROUNDS = 5
TURNS = 300


@app.agent
async def long(path: str):
    await until_exists(path)


@app.agent
async def diner(seat: tuple[str, int, int], ctx: Context):
    path, place, parties = seat
    async with ctx.lock(f"{path} {place}"):
        await until_exists(path)
        async with ctx.lock(f"{path} {(place + 1) % parties}"):
            pass


async def held():
    began = time.time()
    await asyncio.sleep(0.002)
    return began, time.time()


@app.agent(uses=[gpu])
async def slot(_: int):
    return await held()


@app.agent
async def lock(_: int, ctx: Context):
    async with ctx.lock("row"):
        return await held()


async def finish(client, tasks):
    done = await asyncio.gather(*(client.wait(task.id, 120) for task in tasks))
    assert {task.status for task in done} == {"completed"}
    return done


async def deadlock(client, path: Path, parties):
    tasks = await client.submit_many({"agent": "diner", "input": [str(path), n, parties]} for n in range(parties))
    await until(lambda: len(starts(path)) == parties)
    began = time.monotonic()
    path.touch()
    await finish(client, tasks)
    seconds = time.monotonic() - began
    assert str(path)[-20:] in (await client.locks()).deadlocks[0].cycle[0].waits_for
    return seconds


async def turns(client, agent):
    done = await finish(client, await client.submit_many({"agent": agent, "input": n} for n in range(TURNS)))
    gaps = [later[0] - earlier[1] for earlier, later in pairwise(sorted(task.result for task in done))]
    overlaps = sum(gap < 0 for gap in gaps)
    print(f"One {agent}, {TURNS} steps: {overlaps} overlaps, median hand-over {median(gaps) * 1000:.1f} ms")


async def kill(stack, client):
    path = stack.folder / "long"
    task = await client.submit(long, str(path))
    [pid] = await until(lambda: starts(path))
    began = time.monotonic()
    next(worker for worker in stack.workers if worker.popen.pid == pid).kill()
    await until(lambda: starts(path)[1:])
    print(f"A killed worker's step ran again after {time.monotonic() - began:.1f} s")
    path.touch()
    await finish(client, [task])


async def main():
    async with local_servers() as servers, deployed(servers, "benchmarks.recovery", workers=3) as stack:
        client = stack.client()
        await turns(client, "slot")
        await turns(client, "lock")
        for parties in (2, 5):
            times = [await deadlock(client, stack.folder / f"table{parties}-{n}", parties) for n in range(ROUNDS)]
            print(f"A deadlock of {parties}: all its tasks completed within {max(times):.2f} s (worst of {ROUNDS})")
        await kill(stack, client)


if __name__ == "__main__":
    asyncio.run(main())
