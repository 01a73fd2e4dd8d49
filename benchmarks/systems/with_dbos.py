"""DBOS, which runs in the caller's process, on the same Postgres with the same settings."""

import os
from contextlib import asynccontextmanager

from dbos import DBOS

from benchmarks.harness import postgres_alone
from benchmarks.workload import work

serve = postgres_alone
step = DBOS.step()(work)


@DBOS.workflow()
async def chain(value: str) -> str:
    for name in "abc":
        value = await step(value, name)
    return value


@asynccontextmanager
async def connect(url, variant):
    config = {"name": "bench", "system_database_url": url, "log_level": "ERROR", "application_version": "1"}
    DBOS(config={**config, "executor_id": str(os.getpid())})
    DBOS.launch()
    try:
        if variant == "direct":
            yield chain
            return
        # The queue polls once a second unless told otherwise. A lone task is polled for quickly, and many less so.
        queue = await DBOS.register_queue_async("bench", polling_interval_sec=0.002)
        waiting = 0

        async def through_queue(value):
            nonlocal waiting
            waiting += 1
            try:
                handle = await queue.enqueue_async(chain, value)
                return await handle.get_result(polling_interval_sec=min(0.002 * waiting, 1.0))
            finally:
                waiting -= 1

        yield through_queue
    finally:
        DBOS.destroy()
