"""Ten minutes at full load, then what a full database does: `python -m benchmarks.endurance`."""

import argparse
import gc
import random
import statistics
import time

import aiohttp
import psycopg
import uvloop

from benchmarks.dashboard import time_pages
from benchmarks.harness import cpu_seconds, deployed, local_servers, resident_mb
from benchmarks.load import at_full_load


async def soak(servers, stack, minutes):
    before, total = cpu_seconds(servers, stack), 0
    for minute in range(1, minutes + 1):
        done, rate = await at_full_load(stack, 60)
        total += done
        memory = f"API {resident_mb(stack.api_process):.0f} MB, worker {resident_mb(stack.workers[0]):.0f} MB"
        print(f"minute {minute}: {rate:,.0f} tasks/s, {total:,} stored, {memory}", flush=True)
    used = {part: (seconds - before[part]) / total * 1e6 for part, seconds in cpu_seconds(servers, stack).items()}
    print("processor time for a task:", ", ".join(f"{part} {micros:.0f} µs" for part, micros in used.items()))


async def queries(stack):
    ids = [id for (id,) in stack.sql("SELECT id FROM tasks TABLESAMPLE SYSTEM (1) LIMIT 5000")]
    paths = {
        "one task": lambda: f"/tasks/{random.choice(ids)}",
        "its events": lambda: f"/tasks/{random.choice(ids)}/events",
        "the newest 50": lambda: "/tasks",
        "by status": lambda: f"/tasks?status={random.choice(['completed', 'failed', 'running'])}",
        "by agent": lambda: f"/tasks?agent={random.choice(['first', 'second'])}",
        "by both": lambda: "/tasks?agent=first&status=failed",
    }
    async with aiohttp.ClientSession(stack.url, raise_for_status=True) as session:
        for name, path in paths.items():
            times = []
            for _ in range(200):
                started = time.perf_counter()
                await (await session.get(path())).read()
                times.append((time.perf_counter() - started) * 1000)
            print(f"{name}: p50 {statistics.median(times):.1f} ms, p95 {statistics.quantiles(times, n=20)[-1]:.1f} ms")


async def stale_statistics(stack):
    """What autovacuum leaves after a quiet spell: queue tables that look large and empty."""
    tables = f"relnamespace = '{stack.namespace}'::regnamespace AND relname IN ('steps', 'outbox', 'entries')"
    stack.sql("VACUUM ANALYZE steps, outbox, entries")
    stack.sql(f"UPDATE pg_class SET reltuples = 1, relpages = 5000 WHERE {tables}")
    print(f"a burst with stale statistics: {(await at_full_load(stack, 10))[1]:,.0f} tasks/s", flush=True)


async def open_snapshot(servers, stack, seconds):
    with psycopg.connect(servers.database_url) as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        connection.execute("SELECT 1")
        rates = [(await at_full_load(stack, seconds / 4))[1] for _ in range(4)]
    print(f"under a snapshot held for {seconds} s, by quarter:", ", ".join(f"{rate:,.0f}" for rate in rates))
    print(f"after it: {(await at_full_load(stack, 10))[1]:,.0f} tasks/s", flush=True)


async def main(options):
    async with local_servers() as servers, deployed(servers, "benchmarks.chain") as stack:
        gc.freeze()
        await at_full_load(stack, 5)
        await soak(servers, stack, options.minutes)
        await queries(stack)
        await stale_statistics(stack)
        await open_snapshot(servers, stack, options.snapshot)
        await time_pages(stack)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument("--snapshot", type=int, default=120, help="seconds")
    uvloop.run(main(parser.parse_args()))
