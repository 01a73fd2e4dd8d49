"""One task through five frameworks. Run a worker for this file and for each beside it, in any environments."""

from wayline import App, handoff

app = App()


@app.agent
async def article(topic: str):
    return handoff("outliner", topic, then=["drafter", "editor", "translator", "headliner"])
