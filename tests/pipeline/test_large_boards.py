"""A worker keeps a large blackboard between steps, and every step still sees it as Postgres has it."""

import asyncio

import pytest

from wayline import App, Context, handoff, receive
from wayline.db import contexts

app = App()
PAGE = "x" * 5000


def pages(turns):
    """What `write` leaves after this many turns."""
    return [f"{turn}{PAGE}" for turn in range(60 if turns > 60 else 0, turns)]


def write(turn, state):
    assert state.get("pages", []) == pages(turn) and state.get("turns", 0) == turn
    if turn == 60:
        state["pages"] = []
    state.append("pages", f"{turn}{PAGE}")
    state.add("turns", 1)


@app.agent
async def here(turn: int, ctx: Context):
    write(turn, ctx.state)
    return handoff(there if turn % 7 == 0 else here, turn + 1) if turn < 99 else None


@app.agent
async def there(turn: int, ctx: Context):
    write(turn, ctx.state)
    return handoff(here, turn + 1) if turn < 99 else None


@app.agent
async def keeper(word: str, ctx: Context):
    if word == "tell":
        return ctx.state["words"][0][0]
    ctx.state.append("words", word * 50_000)
    return receive(then=keeper)


@pytest.fixture
def readings(monkeypatch):
    counted, read = [], contexts.boards

    async def counting(db, ids):
        counted.extend(ids)
        return await read(db, ids)

    monkeypatch.setattr(contexts, "boards", counting)
    return counted


async def test_steps_on_two_workers_see_every_write_and_seldom_read_it_all(stack, readings):
    await asyncio.gather(stack.api(), stack.worker(app, ["here"]), stack.worker(app, ["there"]))
    task = await stack.client().run(here, 0)
    assert (task.where[:9], task.seq, task.state) == ("completed", 101, {"pages": pages(100), "turns": 100})
    assert len(readings) < 35


async def test_a_board_from_another_history_of_the_same_id_is_not_used(stack):
    _, worker = await asyncio.gather(stack.api(), stack.worker(app))
    client, kept = stack.client(), worker.intake.contexts._kept

    async def say(id, word):
        assert (await client.send(id, word)).state == {}
        return await client.wait(id)

    for id in "ab":
        await client.run(keeper, id, id=id)
        await say(id, id)
    # As after a restore, when the task has got as far again by other events.
    kept["b"] = other = kept.pop("a")
    other.task.head.id = "b"
    assert (await say("b", "tell")).result == "b"
