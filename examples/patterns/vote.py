"""A release that needs two of three. Start `wayline dev examples/patterns/vote.py`, then run this file."""

from wayline import App, Client, Context, ask
from wayline.patterns import Decision, Verdict, vote

app = App()


@app.agent
def tests(version: str) -> bool:
    return True


@app.agent
def security(version: str) -> Verdict:
    return Verdict(ok=False, feedback="a dependency is out of date")


@app.agent
def manager(version: str):
    return ask(f"Release {version}?", answer=bool)


@app.agent
def ship(decision: Decision[str], ctx: Context) -> None:
    ctx.state["released"] = decision.proposal


release = vote(app, "release", voters=[tests, security, manager], quorum=2, timeout=86_400, commit=ship)


def demo(client):
    task = client.run(release, "2.0")
    client.answer(task.id, task.steps[0].step, True)
    return client.wait(task.id).result


if __name__ == "__main__":
    print(demo(Client()))
