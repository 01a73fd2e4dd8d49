"""Small and large tasks through REST, the client, the commands and the dashboard: `python -m benchmarks.interfaces`."""

import asyncio
import gc
import json
import statistics
import time

import aiohttp
import uvloop

from benchmarks.dashboard import timed_page, usable_ms
from benchmarks.harness import deployed, local_servers
from benchmarks.load import at_full_load
from benchmarks.wide import APP
from benchmarks.workload import text
from tests.browser import chromium
from wayline import Client

SHAPES = {
    "Three steps of 100 B": ("first", text(0, 100)),
    "Three steps of 10 MB": ("first", text(0, 10_000_000)),
    "100,000 small objects": ("total", [{"name": f"row {number}", "score": number / 7} for number in range(100_000)]),
    "A chain of 500 steps": ("deep", 500),
    "A blackboard of 10 MB": ("diarist", 500),
    "10,000 branches, a key each": ("wide", ("own_key", 10_000)),
    "1,000 calls of `once`": ("caller", 1000),
}
MANY = 10_000


async def median_ms(work, times=3):
    taken = []
    for _ in range(times):
        started = time.perf_counter()
        await work()
        taken.append((time.perf_counter() - started) * 1000)
    return statistics.median(taken)


def print_row(label, *cells):
    print(f"| {label} | {' | '.join(' · '.join(f'{ms:,.0f}' for ms in cell) for cell in cells)} |", flush=True)


class Interfaces:
    def __init__(self, stack, http, client, page):
        self.stack, self.http, self.client, self.page = stack, http, client, page

    async def rest(self, path, body=None):
        async with self.http.request("POST" if body else "GET", path, data=body) as response:
            return json.loads(await response.read())

    async def command(self, *arguments):
        ended = await self.stack.command(*arguments)
        assert ended.returncode == 0 and ended.stdout, ended.stderr

    async def rest_events(self, id):
        after = 0
        while after is not None:
            after = (await self.rest(f"/tasks/{id}/events?limit=1000&after={after}"))["next"]

    async def shape(self, label, agent, input):
        client, file = self.client, self.stack.folder / "input.json"
        file.write_text(json.dumps(input))
        body = json.dumps({"agent": agent, "input": input}).encode()
        task = await asyncio.to_thread(client.run, agent, input)
        assert task.status == "completed", task.where

        async def rest_run():
            assert (await self.rest("/tasks?wait=60", body))["result"] == task.result

        running = [
            rest_run,
            lambda: asyncio.to_thread(client.run, agent, input),
            lambda: self.command("submit", agent, f"@{file}", "--wait", "--json"),
        ]
        showing = [
            lambda: self.rest(f"/tasks/{task.id}"),
            lambda: asyncio.to_thread(client.get, task.id),
            lambda: self.command("status", task.id),
            lambda: usable_ms(self.page, f"{self.stack.url}/ui/tasks/{task.id}"),
        ]
        listing = [
            lambda: self.rest_events(task.id),
            lambda: asyncio.to_thread(lambda: list(client.events(task.id))),
            lambda: self.command("events", task.id),
        ]
        forking = [lambda: self.rest(f"/tasks/{task.id}/fork", b'{"step":%d}' % task.summary.messages)]
        cells = []
        for ways in (running, showing, listing, forking):
            await self.page.goto("about:blank")
            await self.stack.drained()
            cells.append([await median_ms(way) for way in ways])
        print_row(label, *cells)

    async def many(self):
        inputs, file = [text(number) for number in range(MANY)], self.stack.folder / "inputs.jsonl"
        file.write_text("\n".join(map(json.dumps, inputs)))
        tasks = [{"agent": "first", "input": input} for input in inputs]

        def through_client():
            waiting = self.client.submit_many(tasks)
            assert {task.status for task in self.client.wait_many(task.id for task in waiting)} == {"completed"}

        async def through_rest():
            answer = await self.rest("/tasks/batch?wait=60", json.dumps({"tasks": tasks}).encode())
            assert [task["status"] for task in answer["tasks"]] == ["completed"] * MANY

        running = [
            through_rest,
            lambda: asyncio.to_thread(through_client),
            lambda: self.command("submit", "first", f"@{file}", "--wait"),
        ]
        showing = [
            lambda: self.rest("/tasks?limit=1000"),
            lambda: asyncio.to_thread(self.client.tasks, limit=1000),
            lambda: self.command("tasks", "--limit", 1000),
        ]
        cells = [[await median_ms(way, 1) for way in running], [await median_ms(way) for way in showing]]
        print_row(f"{MANY:,} tasks at once; a list of 1,000", *cells, [], [])


async def main():
    async with local_servers() as servers, deployed(servers, APP) as stack, chromium() as browser:
        await at_full_load(stack, 3)
        gc.freeze()
        print("| Milliseconds | Run: REST · client · CLI | Show: the same · dashboard | All events | Fork: REST |")
        async with aiohttp.ClientSession(stack.url, raise_for_status=True) as http:
            with Client(stack.url) as client:
                interfaces = Interfaces(stack, http, client, await timed_page(browser))
                for label, (agent, input) in SHAPES.items():
                    await interfaces.shape(label, agent, input)
                await interfaces.many()


if __name__ == "__main__":
    uvloop.run(main())
