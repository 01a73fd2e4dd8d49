"""What metrics cost: CPU for each counted step, and the time of a scrape with a million tasks stored.

python -m benchmarks.telemetry
"""

import asyncio
import tempfile
import time
from pathlib import Path

import httpx

from tests.servers import real_servers
from tests.stack import Stack
from wayline.core.events import FORMAT, Event
from wayline.telemetry.tally import Tally

FILL = """
    INSERT INTO tasks (id, agent, status, seq, created_at, updated_at, data)
    SELECT n, 'a', CASE WHEN n > 10000 THEN 'completed' ELSE 'waiting' END, 1, now(), now(), ''
    FROM generate_series(1, 1000000) n
"""


def counting():
    events = [Event(FORMAT, "t", 2, "step_settled", 1.03, agent="a", queued_at=1.0, started_at=1.01)] * 1_000_000
    began = time.process_time()
    Tally().count(events)
    print(f"counting a step: {(time.process_time() - began) / len(events) * 1e6:.2f} µs of CPU")


async def scraping(servers, folder):
    async with Stack(servers, folder) as stack, httpx.AsyncClient(timeout=30, trust_env=False) as http:
        stack.sql(FILL)
        stack.sql("ANALYZE tasks")
        api = await stack.api()
        await http.get(f"{api.url}/readyz")
        began = time.monotonic()
        page = (await http.get(f"{api.url}/metrics")).text
        assert 'agent_session_active_count{status="waiting"} 10000' in page
        print(f"a scrape with 1,000,000 tasks, 10,000 unfinished: {(time.monotonic() - began) * 1000:.0f} ms")


if __name__ == "__main__":
    counting()
    with real_servers() as servers, tempfile.TemporaryDirectory() as folder:
        asyncio.run(scraping(servers, Path(folder)))
