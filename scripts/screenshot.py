"""Make docs/dashboard.png: `python -m scripts.screenshot`.

The demo's research pipeline runs on real Kafka and Postgres. Its model is a local endpoint with the replies below.
"""

import asyncio
import os
from pathlib import Path

from tests.browser import chromium, usable
from tests.models.endpoint import Endpoint, Refusal, last_text
from tests.servers import data_folder, real_servers
from tests.stack import Stack
from wayline.agents.loading import load_app

PICTURE = Path(__file__).parent.parent / "docs" / "dashboard.png"
BRIEF = {
    "question": "Why did checkout slow down on Tuesday?",
    "documents": {
        "deploys.md": "14:02 Release 412 cut the database pool from 40 connections to 10.",
        "metrics.md": "Checkout's p95 rose from 180 ms to 2.4 s at 14:05, and recovered at 14:41.",
        "timeline.md": "14:38 Release 412 was rolled back.",
    },
}
FIRST_DRAFT = "Checkout slowed down because the database was overloaded."
SECOND_DRAFT = (
    "Release 412 cut the database pool from 40 connections to 10 at 14:02. Checkout's p95 rose from 180 ms to 2.4 s "
    "three minutes later, and recovered three minutes after the rollback."
)


def model():
    """Each call gets the next of its role's (seconds, reply) pairs. The first reading of one document is refused."""
    replies = {
        "14:02": [(0.9, "Release 412 cut the pool from 40 to 10 at 14:02.")],
        "Checkout's": [
            (0.4, Refusal(503, "overloaded", {"x-should-retry": "false"})),
            (0.9, "p95 was 2.4 s from 14:05 to 14:41."),
        ],
        "14:38": [(1.2, "Release 412 was rolled back at 14:38.")],
        "on": [(1.1, FIRST_DRAFT), (0.7, "No note says so. Name the release."), (1.4, SECOND_DRAFT), (0.6, "APPROVED")],
    }

    async def reply(body):
        seconds, text = replies[last_text(body).split()[1]].pop(0)
        await asyncio.sleep(seconds)
        return text

    return reply


async def run_research(stack, endpoint):
    os.environ.update(endpoint.env(), WAYLINE_MODEL="openai-chat:scripted")
    await stack.worker(load_app("wayline.demo.research"))
    client = stack.client()
    for id in ("warm-up", "checkout-incident"):
        endpoint.script = model()
        task = await client.run("research", BRIEF, id=id)
    assert task.status == "waiting", task.where
    await asyncio.sleep(1)
    await client.answer(task.id, task.steps[0].step, True)
    return await client.wait(task.id)


async def main(servers, folder):
    async with Stack(servers, folder) as stack, Endpoint() as endpoint, chromium() as browser:
        await stack.api()
        task = await run_research(stack, endpoint)
        page = await browser.new_page(viewport={"width": 1360, "height": 950}, device_scale_factor=1.5)
        await page.goto(f"{stack.url}/ui/tasks/{task.id}?step=3")
        await usable(page)
        await page.screenshot(path=PICTURE)


if __name__ == "__main__":
    with real_servers() as servers, data_folder() as folder:
        asyncio.run(main(servers, folder))
