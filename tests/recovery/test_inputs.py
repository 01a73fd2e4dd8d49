"""A step whose input is stored in its event alone."""

import asyncio

from tests.recovery.stores import lose_database
from tests.stack import until
from wayline import App, gather, handoff
from wayline.engine.replay import replay, verify

app = App()
TEXT = "a long text " * 200


@app.agent
async def start(text: str):
    return gather([handoff(echo, text, then="shout", keep="!"), handoff(echo, text + "?", then="shout", keep=".")])


@app.agent
async def echo(text: str):
    return text


@app.agent
async def shout(text: str, kept: str):
    return text.upper() + kept


async def test_it_is_verified_mended_and_replayed_like_any_other(stack):
    api, worker = await asyncio.gather(stack.api(), stack.worker(app, ["start", "echo"]))
    await stack.client().submit(start, TEXT, id="t")
    waiting = "SELECT payload, opened_by FROM steps WHERE agent = 'shout' ORDER BY 2"
    await until(lambda: stack.sql(waiting) == [(None, 3), (None, 4)])
    await stack.drained()
    await asyncio.gather(stack.stop(api), stack.stop(worker))
    assert (await verify(stack.settings())).differences == []

    await lose_database(stack)
    await replay(stack.settings())
    assert stack.sql(waiting) == [(None, 3), (None, 4)]

    stack.sql("UPDATE steps SET opened_by = CASE opened_by WHEN 3 THEN 1 ELSE 99 END WHERE agent = 'shout'")
    client = await stack.start(app)
    await until(lambda: stack.sql("SELECT count(*) FROM steps WHERE state = 'delayed'") == [(2,)])
    assert {step.note for step in (await client.get("t")).steps} == {
        "the database has lost its input: run `wayline replay --repair`"
    }
    assert [found.field[-9:] for found in (await verify(stack.settings())).differences] == ["].payload"] * 2
    assert (await verify(stack.settings(), repair=True)).ok
    assert (await client.wait("t")).result == [TEXT.upper() + "!", TEXT.upper() + "?."]
