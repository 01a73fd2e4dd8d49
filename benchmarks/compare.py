"""Wayline and its peers in turn, on fresh servers: `uv run --group peers python -m benchmarks.compare`."""

import argparse
import asyncio
import gc
import importlib
import json
import multiprocessing
import os
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import uvloop

from benchmarks.harness import local_servers
from benchmarks.load import drive

SLOW_TASKS = 2000


class Entrant(NamedTuple):
    label: str
    system: str
    variant: str
    in_flight: int
    processes: int = 1


ENTRANTS = [
    Entrant("Wayline, AsyncClient", "wayline", "client", 2048),
    Entrant("Wayline, one HTTP request a task", "wayline", "http", 512),
    Entrant("Restate, three steps in one workflow", "restate", "workflow", 256),
    Entrant("Restate, three services", "restate", "services", 256),
    Entrant("DBOS, in the caller's process", "dbos", "direct", 32, processes=2),
    Entrant("DBOS, through its queue", "dbos", "queue", 128, processes=2),
    Entrant("LangGraph, Postgres checkpoints", "langgraph", "", 32, processes=2),
]


def system(name):
    return importlib.import_module(f"benchmarks.systems.with_{name}")


def caller(entrant, address, seconds, together, first):
    """One calling process. Returns its tasks a second, its median for a lone task, and its time for the slow tasks."""

    async def timed(call, in_flight, seconds, slow=False):
        # What the phase before left unwritten would slow this one's fsyncs.
        await asyncio.to_thread(os.sync)
        await asyncio.to_thread(together.wait)
        started = time.perf_counter()
        durations = await drive(call, in_flight, seconds, slow=slow) if in_flight else []
        return durations, time.perf_counter() - started

    async def measure():
        async with system(entrant.system).connect(address, entrant.variant) as call:
            gc.freeze()
            share = entrant.in_flight // entrant.processes
            await timed(call, share, seconds)
            many, took = await timed(call, share, seconds)
            await timed(call, int(first), 1)
            lone, _ = await timed(call, int(first), seconds / 2)
            _, slow = await timed(call, SLOW_TASKS // entrant.processes, 0, slow=True)
            await asyncio.to_thread(together.wait)
            return len(many) / took, statistics.median(lone) * 1000 if lone else 0, slow

    return uvloop.run(measure())


async def measure(entrant, address, seconds):
    context, loop = multiprocessing.get_context("spawn"), asyncio.get_running_loop()
    with context.Manager() as manager, ProcessPoolExecutor(entrant.processes, context) as pool:
        together = manager.Barrier(entrant.processes, timeout=300)
        arguments = [(entrant, address, seconds, together, number == 0) for number in range(entrant.processes)]
        rates, lone, slow = zip(
            *await asyncio.gather(*(loop.run_in_executor(pool, caller, *a) for a in arguments)), strict=True
        )
    return {"tasks_per_second": sum(rates), "lone_ms": max(lone), "slow_seconds": max(slow)}


async def compare(entrants, runs, seconds):
    results = {entrant.label: [] for entrant in entrants}
    for run in range(1, runs + 1):
        for entrant in entrants:
            async with system(entrant.system).serve() as address:
                results[entrant.label].append(figures := await measure(entrant, address, seconds))
                print(f"run {run}: {row(entrant.label, figures)}", flush=True)
    return {
        label: {name: statistics.median(run[name] for run in runs) for name in runs[0]}
        for label, runs in results.items()
    }


def row(label, figures):
    rate, lone, slow = figures.values()
    return f"| {label} | {rate:,.0f} | {lone:.1f} ms | {slow:.2f} s |"


async def fetch():
    system("restate").fetch()
    async with local_servers():
        pass


def isolate():
    """Start again in a network namespace with loopback alone, as restate-server looks for updates at each start."""
    asyncio.run(fetch())
    as_root = [] if os.geteuid() == 0 else ["--user", "--map-current-user", "--keep-caps"]
    again = [sys.executable, "-m", "benchmarks.compare", "--isolated", *sys.argv[1:]]
    os.execvp("unshare", ["unshare", *as_root, "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *again])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="systems to run, such as wayline,restate")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=10, help="how long throughput is measured")
    parser.add_argument("--save", type=Path, help="write the medians to this JSON file")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    entrants = [entrant for entrant in ENTRANTS if entrant.system in (options.only or entrant.system)]
    if not options.isolated and any(entrant.system == "restate" for entrant in entrants):
        isolate()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    medians = asyncio.run(compare(entrants, options.runs, options.seconds))
    print(f"\n| | tasks/s | one task at a time, p50 | {SLOW_TASKS:,} tasks of three 1 s steps |\n|---|--:|--:|--:|")
    print("\n".join(row(label, figures) for label, figures in medians.items()))
    if options.save:
        options.save.write_text(json.dumps(medians, indent=1))


if __name__ == "__main__":
    main()
