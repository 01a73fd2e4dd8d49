"""Rounds of the settle: several commands for one step, and what comes between a read with no lock and its write."""

import asyncio

import psycopg
import pytest
from msgspec import Raw

from wayline.core.claim import Trigger
from wayline.core.commands import Cancel, Handoff, Record, Release, Settle, Submit, Value
from wayline.core.entries import Call
from wayline.core.errors import Conflict, LeaseLost
from wayline.db import leases
from wayline.engine import settle
from wayline.engine.engine import Engine
from wayline.engine.replay import verify


def submit(task, request="request"):
    return Submit(Handoff("work", Raw(b"1")), request, task=task)


def result(task):
    return Settle(1, 7, plan=Value(Raw(b"2")), task=task)


@pytest.fixture(scope="module")
async def engines(shared_stack):
    async with Engine(shared_stack.settings()).running() as one, Engine(shared_stack.settings()).running() as other:
        shared_stack.sql("INSERT INTO workers (id, seen_at, expires_at, report) VALUES ('w', now(), 'infinity', '{}')")
        yield one, other
    assert (await verify(shared_stack.settings())).differences == []


async def leased(engine, task):
    await engine.execute(submit(task))
    assert await leases.claim(engine.db, [Trigger(task, 1, "work")], 7, "w", {"work": 1})


def after_the_next_read(monkeypatch, interfere):
    read = settle.read_at_once

    async def once(*arguments):
        monkeypatch.setattr(settle, "read_at_once", read)
        seen = await read(*arguments)
        await interfere()
        return seen

    monkeypatch.setattr(settle, "read_at_once", once)


async def test_a_paid_call_is_recorded_before_its_step_is_handed_back(engines):
    engine, _ = engines
    await leased(engine, "paid")
    commands = Record(1, 7, call=Call(1, "id", "model", Raw(b"2")), task="paid"), Release(1, 7, task="paid")
    receipts = await asyncio.gather(*map(engine.execute, commands))
    assert [receipt.event.type for receipt in receipts] == ["call_recorded", "step_interrupted"]


async def test_a_lease_that_is_lost_after_the_read_writes_nothing(engines, shared_stack, monkeypatch):
    engine, other = engines
    await asyncio.gather(leased(engine, "lost"), leased(engine, "kept"))
    after_the_next_read(monkeypatch, lambda: other.execute(Release(1, 7, died=True, task="lost")))
    lost, kept = await asyncio.gather(*map(engine.execute, map(result, ("lost", "kept"))), return_exceptions=True)
    assert isinstance(lost, LeaseLost) and kept.event.status == "completed"
    found = shared_stack.sql("SELECT id, status, seq FROM tasks WHERE id IN ('lost', 'kept') ORDER BY id")
    assert found == [("kept", "completed", 2), ("lost", "running", 2)]


async def test_a_cancel_that_comes_after_the_read_wins(engines, monkeypatch):
    engine, other = engines
    await leased(engine, "cancelled")
    after_the_next_read(monkeypatch, lambda: other.execute(Cancel(task="cancelled")))
    receipt = await engine.execute(result("cancelled"))
    assert (receipt.event.type, receipt.event.seq, receipt.task.head.status) == ("step_stopped", 3, "cancelled")


async def test_a_repair_that_comes_after_the_read_ends_the_lease(engines, shared_stack, monkeypatch):
    engine, _ = engines
    await leased(engine, "mended")
    shared_stack.sql("UPDATE steps SET deaths = 1 WHERE key = 'mended/1'")
    after_the_next_read(monkeypatch, lambda: verify(shared_stack.settings(), repair=True))
    with pytest.raises(LeaseLost):
        await engine.execute(result("mended"))


async def test_an_id_that_is_taken_after_the_read_is_not_taken_twice(engines, monkeypatch):
    engine, other = engines
    after_the_next_read(monkeypatch, lambda: other.execute(submit("same")))
    assert (await engine.execute(submit("same"))).event is None
    after_the_next_read(monkeypatch, lambda: other.execute(submit("clash", "another request")))
    with pytest.raises(Conflict):
        await engine.execute(submit("clash"))


async def test_a_locked_task_holds_up_only_itself(engines, shared_stack):
    engine, _ = engines
    await asyncio.gather(leased(engine, "locked"), leased(engine, "free"))
    with psycopg.connect(shared_stack.values["database_url"]) as holder:
        holder.execute(f"SELECT FROM \"{shared_stack.namespace}\".tasks WHERE id = 'locked' FOR UPDATE")
        locked, free = (engine.settler.submit([result(task)]) for task in ("locked", "free"))
        assert (await free)[0].event.status == "completed" and not locked.done()
    assert (await locked)[0].event.status == "completed"
