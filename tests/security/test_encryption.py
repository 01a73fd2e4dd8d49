"""Encryption of both stores: what it hides, wrong keys, and rotation."""

import asyncio

import pytest
import sqlalchemy as sa
from confluent_kafka.admin import AdminClient

from tests.recovery.stores import lose_database
from tests.stack import until
from wayline import App, Context, Fail, Unavailable, WaylineError, ask, gather, handoff
from wayline.agents.calls import fingerprint
from wayline.core.tickets import Resource
from wayline.core.values import digest, encode
from wayline.db import sealing, tables
from wayline.db.cipher import Cipher, WrongKey, configured_keys, new_key
from wayline.engine.replay import replay, verify
from wayline.engine.replay.to_log import to_log

MARKER = "tangerine-walrus"
OLD, NEW = new_key(), new_key()
app = App()
calls = []


def look_up(text):
    calls.append(text)
    return text


@app.agent
async def clerk(text: str, ctx: Context):
    ctx.state[text] = await ctx.once("look-up", look_up, text, key=text)
    ctx.state.append("list", text)
    ctx.state.add("visits", 1)
    branches = {text: handoff(echo, text), "question": ask(text, answer=str)}
    return gather(branches, then=closer, keep=text)


@app.agent
async def echo(text: str):
    return text


@app.agent
async def closer(values: dict[str, str], kept: str, ctx: Context):
    ctx.state.add("visits", 1)
    return [ctx.state[kept], await ctx.once("look-up", look_up, kept, key=kept), values["question"]]


@app.agent
async def holder(text: str, ctx: Context):
    async with ctx.lock(text):
        ctx.emit(text)
        await asyncio.Event().wait()


@app.agent
async def crasher(text: str):
    raise Fail(text)


async def finish(client, task):
    """Answer a clerk's question, and check that all it stored before is found again."""
    [step] = (await client.wait(task.id)).steps
    await client.answer(task.id, step.step, step.question)
    done = await client.wait(task.id)
    assert (done.result, done.state["visits"], calls.count(step.question)) == ([step.question] * 3, 2, 1)


def dump(stack):
    """Every row of every table, with binary columns as their bytes."""
    names = stack.sql("SELECT tablename FROM pg_tables WHERE schemaname = %s ORDER BY 1", stack.namespace)
    return {table: sorted(map(repr, stack.sql(f"SELECT * FROM {table}"))) for (table,) in names}


def topics(stack):
    known = AdminClient({"bootstrap.servers": stack.values["kafka_bootstrap_servers"]}).list_topics(timeout=30).topics
    names = [name.partition(".")[2] for name in known if name.startswith(f"{stack.namespace}.")]
    return repr([(record.key(), record.value(), record.headers()) for name in names for record in stack.records(name)])


async def halt(stack, *servers):
    await stack.drained()
    for server in servers:
        await stack.stop(server)


@pytest.mark.parametrize("keys", [None, OLD], ids=["plain", "encrypted"])
async def test_a_marker_is_in_neither_store_once_encryption_is_on(stack, keys):
    calls.clear()
    client = await stack.start(app, encryption_keys=keys)
    await finish(client, await client.submit("clerk", f"{MARKER} 1"))
    waiting = await client.run("clerk", MARKER)
    await client.send(waiting.id, MARKER, message_id=MARKER)
    failed = await client.run("crasher", MARKER)
    assert (waiting.steps[0].question, waiting.state[MARKER], failed.error.message) == (MARKER,) * 3
    await client.submit("holder", MARKER)
    await until(lambda: stack.records("chunks"))
    await stack.drained()
    # Whoever guesses a value must not find its digest either.
    guesses = [
        MARKER,
        digest(encode(MARKER)),
        digest(MARKER.encode()),
        fingerprint(["look-up", MARKER]),
        Resource(MARKER, lock=True).id,
    ]
    for stored in (repr(dump(stack)), topics(stack)):
        assert waiting.id in stored
        assert (MARKER in stored) is (keys is None)
        assert not keys or not [guess for guess in guesses if guess in stored]
    assert keys or all(guess in repr(dump(stack)) for guess in guesses)


async def test_a_wrong_or_missing_key_is_named_at_start_and_changes_nothing(stack):
    api, worker = await stack.api(encryption_keys=OLD), await stack.worker(app, encryption_keys=OLD)
    await halt(stack, worker)
    task = await stack.client().submit("echo", "queued")
    await halt(stack, api)
    before = dump(stack)
    for keys, message in ((NEW, "has the wrong encryption key"), (None, "has no encryption key")):
        with pytest.raises(WrongKey, match=message):
            await stack.worker(app, encryption_keys=keys)
        with pytest.raises(WrongKey, match=Cipher(OLD).ids[0]):
            await stack.api(encryption_keys=keys)
    assert dump(stack) == before
    assert (await (await stack.start(app, encryption_keys=OLD)).wait(task.id)).result == "queued"


async def test_turning_it_on_keeps_old_tasks_and_shuts_out_processes_without_the_key(stack):
    worker = await stack.worker(app)
    keyless = stack.client((await stack.api()).url, patience=0)
    task = await keyless.run("clerk", "from before")
    with pytest.raises(WrongKey, match="Stop every worker first"):
        await stack.api(encryption_keys=OLD)
    await halt(stack, worker)
    client = await stack.start(app, encryption_keys=OLD)
    with pytest.raises(Unavailable, match="no encryption key"):
        await keyless.submit("echo", MARKER)
    await finish(client, task)
    assert MARKER not in repr(dump(stack))


async def test_rotation_under_way_and_retiring_the_old_key(stack):
    first = await stack.worker(app, encryption_keys=OLD)
    api = await stack.api(encryption_keys=f"{OLD},{NEW}")
    early, late = [await stack.client().run("clerk", text) for text in ("early", "late")]
    with pytest.raises(WrongKey, match="second place"):
        await stack.worker(app, encryption_keys=f"{NEW},{OLD}")
    await halt(stack, first)
    worker = await stack.worker(app, encryption_keys=f"{NEW},{OLD}")
    await finish(stack.client(), early)
    assert "is running" in (await stack.command("keys", "reencrypt", encryption_keys=f"{NEW},{OLD}")).stderr
    await halt(stack, worker, api)
    with pytest.raises(WrongKey, match=Cipher(OLD).ids[0]):
        await stack.api(encryption_keys=NEW)

    done = await stack.command("keys", "reencrypt", encryption_keys=f"{NEW},{OLD}")
    assert done.returncode == 0, done.stderr
    assert Cipher(OLD).ids[0] + ":" not in repr(dump(stack))
    await delete_topics(stack, "events", "dead-letters")
    settings = stack.settings(encryption_keys=NEW)
    await to_log(settings)
    assert Cipher(OLD).ids[0] + ":" not in topics(stack)
    await lose_database(stack)
    assert (await replay(settings)).ok
    await finish(await stack.start(app, encryption_keys=NEW), late)


async def test_replay_rebuilds_a_log_of_plain_and_rotated_events(stack):
    tasks = []
    for keys in (None, OLD, f"{NEW},{OLD}"):
        servers = await stack.worker(app, encryption_keys=keys), await stack.api(encryption_keys=keys)
        tasks.append(await stack.client().run("clerk", f"replayed {len(tasks)}"))
        await halt(stack, *servers)
    await lose_database(stack)
    with pytest.raises(WrongKey):
        await replay(stack.settings(encryption_keys=new_key()))
    with pytest.raises(WaylineError, match="wrong encryption key"):
        await stack.api(encryption_keys=new_key())
    assert stack.sql("SELECT key_ids FROM meta") == [([],)]
    settings = stack.settings(encryption_keys=keys)
    assert (await replay(settings)).ok
    assert (await verify(settings)).differences == []
    stack.sql("DELETE FROM entries")
    assert (await verify(settings, repair=True)).found
    with pytest.raises(WrongKey, match=Cipher(OLD).ids[0]):
        await stack.api(encryption_keys=NEW)
    client = await stack.start(app, encryption_keys=keys)
    for task in tasks:
        await finish(client, task)


async def delete_topics(stack, *names):
    admin = AdminClient({"bootstrap.servers": stack.values["kafka_bootstrap_servers"]})
    doomed = {f"{stack.namespace}.{name}" for name in names}
    for deleted in admin.delete_topics(list(doomed)).values():
        deleted.result()
    await until(lambda: not doomed & admin.list_topics(timeout=30).topics.keys())


def test_no_encrypted_column_is_left_out_of_reencrypt():
    columns = (column for table in tables.metadata.tables.values() for column in table.columns)
    binary = {str(column) for column in columns if isinstance(column.type, sa.LargeBinary)}
    clear = {"agents.spec", "workers.report", "api_keys.hash", "routes.routes"}
    assert binary - clear - set(sealing.SEALED) == {"meta.secret", "entries.data", "tickets.needs"}


def test_a_key_file_is_read_as_people_save_it(tmp_path):
    file = tmp_path / "keys"
    file.write_bytes(f"\ufeff# since May\r\n{NEW} \r\n\r\n{OLD}".encode())
    assert Cipher(configured_keys(None, file)).ids == Cipher(f"{NEW},{OLD}").ids
    for text, message in ((f"{NEW}\n{OLD[:-4]}", "key 2 is not 32 bytes"), ("# soon", "no key"), ("\n", "is empty")):
        file.write_text(text)
        with pytest.raises(WaylineError, match=message) as refusal:
            Cipher(configured_keys(None, file))
        assert OLD[:8] not in str(refusal.value)


def test_altered_data_is_noticed():
    sealed = bytearray(Cipher(OLD).seal(b'"some value"'))
    assert Cipher(f"{NEW} {OLD}").unseal(bytes(sealed)) == b'"some value"'
    sealed[-10] = ord("A") if sealed[-10] != ord("A") else ord("B")
    with pytest.raises(WaylineError, match="altered"):
        Cipher(OLD).unseal(bytes(sealed))
