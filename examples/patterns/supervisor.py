"""A lead that works round a failure. Start `wayline dev examples/patterns/supervisor.py`, then run this file."""

from wayline import App, Client, Fail
from wayline.patterns import Assign, Briefing, Finish, supervisor

app = App()


@app.agent
def web(question: str) -> str:
    """Searches the web."""
    raise Fail("the search quota is used up")


@app.agent
def archive(question: str) -> str:
    """Searches our own documents."""
    return "Tides follow the moon."


@app.agent
def lead(briefing: Briefing[str]) -> Assign | Finish:
    if not briefing.reports:
        return Assign(worker="web", input=briefing.goal)
    if briefing.reports[-1].failure:
        return Assign(worker="archive", input=briefing.goal)
    return Finish(value=briefing.reports[-1].value)


research = supervisor(app, "research", lead=lead, workers=[web, archive], rounds=5)


def demo(client):
    return client.run(research, "What causes tides?").result


if __name__ == "__main__":
    print(demo(Client()))
