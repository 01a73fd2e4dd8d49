"""Puts the workload through a call, and checks every result."""

import asyncio
import time
from itertools import count

from benchmarks.workload import SIZE, expected, text


async def drive(call, in_flight, seconds, *, slow=False, size=SIZE):
    """Keep `in_flight` tasks going for `seconds`, at least one each, then let them end. Returns each one's duration."""
    numbers, durations = count(), []
    stop_at = time.perf_counter() + seconds

    async def one_after_another():
        while True:
            value = text(next(numbers), size, slow=slow)
            started = time.perf_counter()
            result = await call(value)
            ended = time.perf_counter()
            if result != expected(value):
                raise AssertionError(f"wrong result: {result!r:.200}")
            durations.append(ended - started)
            if ended > stop_at:
                return

    await asyncio.gather(*(one_after_another() for _ in range(in_flight)))
    return durations


async def at_full_load(stack, seconds):
    """The chain through the client. Returns the tasks done, and their number a second."""
    client = stack.client()

    async def call(value):
        return (await client.run("first", value)).result

    started = time.perf_counter()
    done = len(await drive(call, 2048, seconds))
    return done, done / (time.perf_counter() - started)
