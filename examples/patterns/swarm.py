"""A support desk with no manager. Start `wayline dev examples/patterns/swarm.py`, then run this file."""

from wayline import App, Client, Context
from wayline.patterns import Conversation, Reply, Transfer, Turn, swarm

app = App()


@app.agent
def triage(talk: Conversation) -> Reply | Transfer:
    if "refund" in talk.message:
        return Transfer(to="billing", note="wants money back")
    return Reply(say="How can I help?")


@app.agent
def billing(talk: Conversation) -> Reply:
    if talk.message.isdigit():
        return Reply(say=f"Order {talk.message} is refunded.", done=True)
    return Reply(say="Which order?")


@app.agent
def show(turn: Turn, ctx: Context) -> None:
    ctx.state.append("replies", f"{turn.speaker}: {turn.said}")


support = swarm(app, "support", peers=[triage, billing], deliver=show, timeout=3600)


def demo(client):
    task = client.run(support, "Hello")
    client.send(task.id, "I want a refund")
    client.send(task.id, "1042")  # without waiting for the reply
    return client.wait(task.id).state["replies"]


if __name__ == "__main__":
    print(demo(Client()))
