"""One pipeline, wired two ways. Start `wayline dev examples/patterns/topologies.py`, then run this file."""

from wayline import App, Client, handoff

app = App()


@app.agent
async def clean(text: str) -> str:
    return text.strip()


@app.agent
async def translate(text: str) -> str:
    return text.replace("hello", "bonjour")


@app.agent
async def shout(text: str) -> str:
    return text.upper()


@app.agent
async def peers(text: str):
    return handoff(clean, text, then=[translate, shout])


@app.agent
async def orchestrator(text: str, kept: int = 0):
    stages = [clean, translate, shout]
    if kept == len(stages):
        return text
    return handoff(stages[kept], text, then=orchestrator, keep=kept + 1)


def demo(client):
    tasks = [client.run(agent, " hello ") for agent in (peers, orchestrator)]
    for task in tasks:
        cost = task.summary
        print(
            f"{task.agent:12}  {cost.messages} messages, "
            f"{cost.queued_seconds * 1000:.0f} ms queued, {cost.running_seconds * 1000:.0f} ms running"
        )
    return {task.agent: (task.result, task.summary.messages) for task in tasks}


if __name__ == "__main__":
    demo(Client())
