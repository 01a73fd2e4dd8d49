"""Several commands for one step in one round of the settle."""

import asyncio

from msgspec import Raw

from wayline.core.claim import Trigger
from wayline.core.commands import Handoff, Record, Release, Submit
from wayline.core.entries import Call
from wayline.db import leases
from wayline.engine.engine import Engine


async def test_a_paid_call_is_recorded_before_its_step_is_handed_back(stack):
    engine = Engine(stack.settings())
    async with engine.running():
        await engine.settler.submit([Submit(Handoff("work", Raw(b"1")), "request", task="t")])
        stack.sql("INSERT INTO workers (id, seen_at, expires_at, report) VALUES ('w', now(), 'infinity', '{}')")
        assert await leases.claim(engine.db, [Trigger("t", 1, "work")], 7, "w", {"work": 1})
        commands = Record(1, 7, call=Call(1, "id", "model", Raw(b"2")), task="t"), Release(1, 7, task="t")
        receipts = await asyncio.gather(*(engine.settler.submit([command]) for command in commands))
    assert [receipt.event.type for [receipt] in receipts] == ["call_recorded", "step_interrupted"]
