"""Two sides and a judge. Start `wayline dev examples/patterns/debate.py`, then run this file."""

from wayline import App, Client
from wayline.patterns import Ruling, Transcript, debate

app = App()


@app.agent
def optimist(transcript: Transcript[str]) -> int:
    return 2 if transcript.round == 1 else transcript.turns[-2].said + 1


@app.agent
def sceptic(transcript: Transcript[str]) -> int:
    return 8 if transcript.round == 1 else transcript.turns[-2].said - 2


@app.agent
def judge(transcript: Transcript[str]) -> Ruling:
    low, high = (turn.said for turn in transcript.turns[-2:])
    return Ruling(settled=high - low <= 1, value=f"{high} weeks")


estimate = debate(app, "estimate", speakers=[optimist, sceptic], judge=judge, rounds=5)


def demo(client):
    return client.run(estimate, "How long will the migration take?").result


if __name__ == "__main__":
    print(demo(Client()))
