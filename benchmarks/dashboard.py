"""How long each page of the dashboard takes to become usable in Chromium: `python -m benchmarks.dashboard`.

This module is also the app of the tasks that it adds: one of 10,000 steps, some questions and some failures.
"""

import argparse
import asyncio
import statistics

import uvloop

from benchmarks.harness import deployed, local_servers
from benchmarks.load import at_full_load
from tests.browser import chromium
from wayline import App, Fail, ask, gather, handoff

app = App()
STEPS = 10_000
# From the start of the navigation to the end of the first frame that shows the view's data.
TIMER = """
window.usable = new Promise((resolve) => new MutationObserver(() => {
  if (document.querySelector("main:not([aria-busy])")) {
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
  }
}).observe(document, { subtree: true, attributeFilter: ["aria-busy"] }));
"""


@app.agent
async def spread(width: int):
    return gather([handoff(leaf, number) for number in range(width)], then=total)


@app.agent
async def leaf(number: int):
    return number


@app.agent
async def total(numbers: list[int]):
    return sum(numbers)


@app.agent
async def trouble(number: int):
    if number % 2:
        raise Fail(f"Order {number} has no address")
    return ask(f"Ship order {number}?", answer=bool)


async def timed_page(browser):
    page = await browser.new_page(viewport={"width": 1440, "height": 900})
    await page.add_init_script(TIMER)
    return page


async def usable_ms(page, url):
    await page.goto(url, wait_until="commit")
    milliseconds = await page.evaluate("window.usable")
    assert await page.locator("main h1").count(), await page.inner_text("main")
    return milliseconds


async def time_pages(stack, loads=7):
    """Print and return each page's median milliseconds. Only the first load of all has an empty browser cache."""
    client = stack.client()
    [(stored, plain)] = stack.sql("SELECT count(*), min(id) FROM tasks")
    worker = await stack.spawn_worker("benchmarks.dashboard")
    await asyncio.gather(*(client.run(trouble, number) for number in range(1200)))
    long = await client.run(spread, STEPS - 2)
    assert (long.status, long.summary.messages) == ("completed", STEPS), long.where
    pages = {
        "tasks": "tasks",
        "tasks by status": "tasks?status=failed",
        "tasks by agent and time": "tasks?agent=trouble&last=3600",
        "search": f"tasks?search={(plain or long.id)[:6]}",
        "one task": f"tasks/{plain or long.id}",
        **{name: name for name in ("submit", "inbox", "failures", "fleet", "locks", "routes")},
        f"a task of {STEPS:,} steps": f"tasks/{long.id}",
    }
    print(f"dashboard, with {stored:,} tasks stored:")
    medians = {}
    async with chromium() as browser:
        page = await timed_page(browser)
        for name, path in pages.items():
            times = [await usable_ms(page, f"{stack.url}/ui/{path}") for _ in range(loads)]
            medians[name] = statistics.median(times)
            print(f"  {name}: first {times[0]:.0f} ms, p50 {medians[name]:.0f} ms, max {max(times):.0f} ms", flush=True)
    worker.popen.terminate()
    await worker.ended()
    return medians


async def main(options):
    async with local_servers() as servers, deployed(servers, "benchmarks.chain") as stack:
        stored = 0
        while stored < options.tasks:
            stored += (await at_full_load(stack, 5))[0]
        await time_pages(stack)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=10_000, help="store at least this many first")
    uvloop.run(main(parser.parse_args()))
