"""Three agents in a row. Start `wayline dev examples/patterns/sequence.py`, then run this file."""

from wayline import App, Client
from wayline.patterns import sequence

app = App()


@app.agent
def outline(topic: str) -> list[str]:
    return [f"what {topic} are", f"why {topic} matter"]


@app.agent
def write(points: list[str]) -> str:
    return " ".join(f"{point.capitalize()}." for point in points)


@app.agent
def polish(text: str) -> str:
    return f"{text} The end."


article = sequence(app, "article", outline, write, polish)


def demo(client):
    return client.run(article, "tides").result


if __name__ == "__main__":
    print(demo(Client()))
