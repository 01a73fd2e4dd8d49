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

    for damage in ("SET opened_by = 1 WHERE opened_by = 3", "SET opened_by = 99 WHERE opened_by = 4"):
        stack.sql(f"UPDATE steps {damage}")
        [difference] = (await verify(stack.settings())).differences
        assert difference.field.endswith("].payload")
        assert (await verify(stack.settings(), repair=True)).ok

    client = await stack.start(app)
    assert (await client.wait("t")).result == [TEXT.upper() + "!", TEXT.upper() + "?."]
