"""Versions of an input, their upgrades, Protobuf, and `wayline contracts`."""

import asyncio
from datetime import date
from typing import Annotated, Any, Literal

import pytest
from click.testing import CliRunner
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.text_format import Parse
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, create_model

from tests.stack import until
from wayline import App, Invalid, ask, gather, handoff
from wayline.cli import main
from wayline.core.compatibility import breaks


class Named(BaseModel):
    name: str


class Titled(BaseModel):
    name: str
    title: str


class Tree(BaseModel):
    below: list["Tree"]


def release(version):
    app = App()

    @app.agent
    async def asker(_: None):
        return ask("Who?", answer=Named, then=greeter)

    if version == 1:

        @app.agent
        async def greeter(who: Named):
            return f"1 {who.name}"

        return app

    @app.agent(version=3)
    async def greeter(who: list[str]):
        return f"3 {' '.join(who)}"

    @greeter.upgrade(1)
    def add_title(old: Named):
        return Titled(name=old.name, title="Mx")

    @greeter.upgrade(2)
    def to_words(old: Titled):
        return [old.title, old.name]

    return app


async def test_old_inputs_are_upgraded_and_new_ones_wait_for_a_worker_that_reads_them(stack):
    _, old = await asyncio.gather(stack.api(), stack.worker(release(1)))
    client = stack.client()
    asked_by_old = await client.run("asker", None)
    await stack.stop(old)

    new = await stack.worker(release(3))
    asked_by_new = await client.run("asker", None)
    for task in (asked_by_old, asked_by_new):
        await client.answer(task.id, task.steps[0].step, {"name": "Ada"})
        assert (await client.wait(task.id)).result == "3 Mx Ada"
    await client.agents()
    titled = {"name": "Ada", "title": "Dr"}
    sent = [("greeter", {"name": "Ada"}), ("greeter", titled), ("greeter", ["Ada"]), ("greeter@1", titled)]
    results = [task.result for task in await asyncio.gather(*(client.run(*each) for each in sent))]
    assert results == ["3 Mx Ada", "3 Dr Ada", "3 Ada", "3 Mx Ada"]
    with pytest.raises(Invalid, match="greeter has no version 4"):
        await client.submit("greeter@4", ["Ada"])
    await stack.stop(new)

    old = await stack.worker(release(1))
    await client.agents()
    newer = await client.submit("greeter", ["Bo"])

    async def trigger_was_read():
        return all(agent.lag == 0 for agent in await client.agents())

    assert (await client.run("greeter", {"name": "Cy"})).result == "1 Cy"
    await until(trigger_was_read)
    waiting = await client.get(newer.id)
    assert waiting.where == "queued for greeter: its input is version 3, and no live worker reads past version 1"
    assert (waiting.seq, old.lanes["greeter"].claimed) == (1, 1)
    await stack.worker(release(3))
    assert (await client.wait(newer.id)).result == "3 Bo"


ORDER = """
name: "order.proto" syntax: "proto3"
message_type {
  name: "Order"
  field { name: "order_id" number: 1 type: TYPE_INT64 }
  field { name: "items" number: 2 type: TYPE_STRING label: LABEL_REPEATED }
  field { name: "seal" number: 3 type: TYPE_BYTES }
  field { name: "inner" number: 4 type: TYPE_MESSAGE type_name: ".Order" }
}
"""
pool = DescriptorPool()
pool.Add(Parse(ORDER, FileDescriptorProto()))
Order = GetMessageClass(pool.FindMessageTypeByName("Order"))


async def test_protobuf_messages_are_inputs_and_outputs(stack):
    app = App()
    order = Order(order_id=2**62 + 1, items=["tea"], seal=b"\0\xff", inner=Order(order_id=1))

    @app.agent
    async def split(given: Order):
        return gather({"a": handoff(echo, given), "b": None}, then=merge)

    @app.agent
    async def echo(given: Order) -> Order:
        return given

    @app.agent
    async def merge(parts: dict[str, Order | None]) -> Order:
        assert parts == {"a": order, "b": None}
        return parts["a"]

    client = await stack.start(app)
    task = await client.run(split, order)
    assert task.result == {"order_id": str(2**62 + 1), "items": ["tea"], "seal": "AP8=", "inner": {"order_id": "1"}}
    with pytest.raises(Invalid, match=r"input\.items"):
        await client.submit(split, {"items": "tea"})


def model(extra="ignore", **fields):
    return create_model("Model", __config__=ConfigDict(extra=extra), **fields)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (Named, model(name=str | None, title=(str, "")), None),
        (int, float, None),
        (Tree, Tree, None),
        (Named, dict[str, Any], None),
        (Literal["a", "b"], Literal["a"] | Literal["b", "c"], None),
        (tuple[int, int], list[int], None),
        (list[Named], Any, None),
        (Named, Titled, "input.title is now required"),
        (Titled, Named, "input.title is no longer read"),
        (list[Named], list[model(name=int)], "input[].name no longer takes string"),
        (dict[str, float], dict[str, int], "input.* no longer takes number"),
        (str | None, str, "input no longer takes null"),
        (Any, str, "input no longer takes any value"),
        (Literal["a", "b"], Literal["a"], "input no longer takes 'b'"),
        (str, date, "input now has format 'date'"),
        (int, Annotated[int, Field(ge=0)], "input now has minimum 0"),
        (Named, model("forbid", name=str), "input now refuses fields that it does not name"),
    ],
)
def test_what_counts_as_a_breaking_change(old, new, expected):
    found = breaks(TypeAdapter(old).json_schema(), TypeAdapter(new).json_schema(), "input")
    assert found == ([expected] if expected else [])


def test_the_command_fails_on_a_breaking_change_until_it_has_a_version_and_an_upgrade(tmp_path, monkeypatch):
    def contracts(app, *options):
        monkeypatch.setattr("wayline.agents.loading.load_app", lambda _: app)
        result = CliRunner().invoke(main, ["contracts", "app.py", "--dir", str(tmp_path), *options])
        return result.exit_code, result.output

    def greeter_of(kind, version=1):
        app = App()

        @app.agent(version=version)
        def greeter(who: kind): ...

        return app

    assert contracts(greeter_of(Named), "--check")[0] == 1
    assert contracts(greeter_of(Named))[0] == contracts(greeter_of(Named), "--check")[0] == 0
    before = (tmp_path / "greeter.v1.json").read_text()
    for app, remedy in ((greeter_of(Titled), "Set version=2"), (greeter_of(Titled, 2), "@greeter.upgrade(1)")):
        code, said = contracts(app)
        assert (code, "input.title is now required" in said, remedy in said) == (1, True, True)

    @app.agents["greeter"].upgrade(1)
    def add_title(old: Named): ...

    assert contracts(app)[0] == 0
    assert (tmp_path / "greeter.v1.json").read_text() == before
    assert "went back from version 2 to 1" in contracts(greeter_of(Named))[1]


async def test_a_newer_step_in_line_for_a_limit_keeps_no_older_one_from_it(stack):
    gate = asyncio.Event()

    def limited(version):
        app = App()

        @app.agent(version=version, uses=[app.limit("gpu", slots=1)])
        async def render(n: int):
            await gate.wait()
            return version

        return app

    _, new = await asyncio.gather(stack.api(), stack.worker(limited(2)))
    client = stack.client()
    newer = await client.submit_many({"agent": "render@2", "input": n} for n in range(3))
    await until(lambda: len(stack.sql("SELECT 1 FROM tickets")) == 3)
    await stack.stop(new)
    gate.set()
    await stack.worker(limited(1))
    assert (await client.run("render@1", 0)).result == 1
    await stack.worker(limited(2))
    assert [(await client.wait(task.id)).result for task in newer] == [2, 2, 2]
