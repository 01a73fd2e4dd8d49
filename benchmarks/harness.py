"""Fresh servers, and Wayline deployed on them as processes with its default settings."""

import asyncio
from contextlib import asynccontextmanager

import psutil

from tests.servers import data_folder
from tests.stack import Stack
from wayline.local import Servers


@asynccontextmanager
async def local_servers():
    with data_folder() as folder:
        servers = Servers(folder)
        await asyncio.to_thread(servers.start)
        try:
            yield servers
        finally:
            servers.stop()


@asynccontextmanager
async def deployed(servers, app, workers=1, **settings):
    with data_folder() as folder:
        stack = Stack(servers, folder, **settings)
        for shortcut in {"partitions", "grace_seconds"} - settings.keys():
            del stack.values[shortcut]
        async with stack:
            starting = [stack.spawn_api(), *(stack.spawn_worker(app) for _ in range(workers))]
            stack.api_process, *stack.workers = await asyncio.gather(*starting)
            yield stack


def cpu_seconds(servers, stack):
    """The processor time that each part has used so far."""
    parts = {
        "client": [psutil.Process()],
        "API": [psutil.Process(stack.api_process.popen.pid)],
        "workers": [psutil.Process(worker.popen.pid) for worker in stack.workers],
        "Postgres": [postgres := psutil.Process(servers.postgres.pid), *postgres.children(recursive=True)],
        "Kafka": [psutil.Process(broker.pid) for broker in servers.brokers],
    }
    return {name: sum(map(_seconds, processes)) for name, processes in parts.items()}


def _seconds(process):
    try:
        return sum(process.cpu_times()[:4])
    except psutil.NoSuchProcess:
        return 0.0


def resident_mb(process):
    return psutil.Process(process.popen.pid).memory_info().rss / 1e6


@asynccontextmanager
async def postgres_alone():
    async with local_servers() as servers:
        servers.brokers[0].kill()
        yield servers.database_url
