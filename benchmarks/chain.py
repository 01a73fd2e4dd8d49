"""The three-step chain as Wayline agents, with default settings."""

from benchmarks.workload import work
from wayline import App, Outcome, handoff

app = App()


@app.agent
async def first(value: str) -> Outcome:
    return handoff(second, await work(value, "a"))


@app.agent
async def second(value: str) -> Outcome:
    return handoff(third, await work(value, "b"))


@app.agent
async def third(value: str) -> str:
    return await work(value, "c")
