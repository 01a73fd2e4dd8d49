"""How soon chunks reach a reader, and whether any is lost: `python -m benchmarks.streaming`."""

import asyncio
import statistics
import time

import uvloop

from benchmarks.harness import deployed, local_servers
from wayline import App, Context

app = App()
LONE, TASKS, CHUNKS, PAUSE = 100, 200, 100, 0.05


@app.agent
async def talker(chunks: int, ctx: Context):
    for _ in range(chunks):
        ctx.emit(time.time())
        await asyncio.sleep(PAUSE)


async def delays(client, chunks):
    """Milliseconds from each `emit` to a reader who connects right after the submit."""
    task = await client.submit("talker", chunks)
    items = client.events(task.id, follow=True)
    return [(time.time() - item["chunk"]) * 1000 async for item in items if item["type"] == "chunk"]


def spread(times):
    p99 = statistics.quantiles(times, n=100, method="inclusive")[98]
    return f"median {statistics.median(times):.1f} ms, p99 {p99:.1f} ms, worst {max(times):.1f} ms"


async def main():
    async with local_servers() as servers, deployed(servers, "benchmarks.streaming") as stack:
        client = stack.client()
        firsts = [(await delays(client, 1))[0] for _ in range(LONE + 1)]
        print(f"a new worker's first chunk: {firsts[0]:.1f} ms")
        print(f"the first chunk of {LONE} tasks, one at a time: {spread(firsts[1:])}")
        streams = await asyncio.gather(*(delays(client, CHUNKS) for _ in range(TASKS)))
        every = [delay for stream in streams for delay in stream]
        print(f"{TASKS} tasks at once, {1 / PAUSE:.0f} chunks a second each: {spread(every)}")
        print(f"lost: {TASKS * CHUNKS - len(every)} of {TASKS * CHUNKS:,}")


if __name__ == "__main__":
    uvloop.run(main())
