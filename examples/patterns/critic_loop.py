"""A planner, a coder and a critic. Start `wayline dev examples/patterns/critic_loop.py`, then run this file."""

from wayline import App, Client
from wayline.patterns import Verdict, Work, critic_loop

app = App()


@app.agent
def planner(goal: str) -> str:
    return "sum(xs) / len(xs)"


@app.agent
def coder(work: Work[str, str]) -> str:
    guard = " if xs else 0" if work.feedback else ""
    return f"def {work.goal}(xs): return {work.plan}{guard}"


@app.agent
def critic(work: Work[str, str]) -> Verdict:
    if "if xs" in (work.draft or ""):
        return Verdict(ok=True)
    return Verdict(ok=False, feedback="It divides by zero for an empty list.")


program = critic_loop(app, "program", planner=planner, coder=coder, critic=critic, rounds=3)


def demo(client):
    return client.run(program, "mean").result


if __name__ == "__main__":
    print(demo(Client()))
