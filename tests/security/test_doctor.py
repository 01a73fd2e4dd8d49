"""`wayline doctor` on healthy and on broken deployments."""

import json
import time
from types import SimpleNamespace

import pytest
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from tests.stack import until
from wayline import App
from wayline.db.cipher import new_key
from wayline.engine.doctor import examine

app = App()


@app.agent
async def echo(text: str):
    return text


@pytest.fixture
def troubles(stack, monkeypatch):
    """Gives what is not well, by check. One broker is always too few, so replication is left out."""

    async def find(**settings):
        with monkeypatch.context() as patch:
            for name, value in stack.env(**settings).items():
                patch.setenv(name, value)
            found = [finding async for finding in examine() if finding.status != "ok"]
        assert all(finding.remedy for finding in found)
        return {f.check: f"{f.status}: {f.detail} {f.remedy}" for f in found if f.check != "replication"}

    return find


async def test_the_command_passes_a_healthy_stack_and_fails_a_broken_one(stack):
    await stack.start(app)
    done = await stack.command("doctor", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["healthy"]) == (0, True)
    passed = "settings postgres clock migrations encryption access workers outbox kafka topics"
    expected = {**dict.fromkeys(passed.split(), "ok"), "replication": "warn"}
    assert {check["check"]: check["status"] for check in report["checks"]} == expected
    done = await stack.command("doctor", namespace="never_migrated")
    assert done.returncode == 1 and done.stdout.count("Run `wayline migrate`") == 2 and not done.stderr


async def test_it_finds_stranded_steps_an_old_outbox_and_a_log_that_expires(stack, troubles):
    await stack.stop(await stack.worker(app))
    assert (await troubles())["workers"].startswith("warn: No live worker has echo")
    api = await stack.api()
    await stack.client().submit("echo", "anyone?")
    await stack.stop(api)
    stack.sql("INSERT INTO outbox (created_at, bytes, tasks, seqs) VALUES (now() - interval '1 h', 0, '{}', '{}')")
    admin = AdminClient({"bootstrap.servers": stack.values["kafka_bootstrap_servers"]})
    week = ConfigEntry("retention.ms", "604800000", incremental_operation=AlterConfigOpType.SET)
    log = ConfigResource("topic", f"{stack.namespace}.events", incremental_configs=[week])
    admin.incremental_alter_configs([log])[log].result()

    async def with_topics():
        return found if "topics" in (found := await troubles()) else None

    found = await until(with_topics)
    assert found["workers"].startswith("fail: Agent echo has no live worker. Steps waiting: 1")
    assert found["outbox"].startswith("fail: Events have waited 36")
    assert found["topics"].startswith("fail") and "retention.ms=-1" in found["topics"]


async def test_it_finds_wrong_settings_keys_and_clocks(stack, troubles, monkeypatch):
    await stack.worker(app, encryption_keys=(key := new_key()))
    assert "WAYLINE_PARTITIONS" in (await troubles(partitions=0))["settings"]
    found = await troubles(encryption_key=key)
    assert "Rename it WAYLINE_ENCRYPTION_KEYS" in found["settings"] and "no encryption key" in found["encryption"]
    wrong_user = stack.values["database_url"].replace("://", "://not")
    assert "user and password" in (await troubles(database_url=wrong_user))["postgres"]
    stack.sql("UPDATE alembic_version SET version_num = '9999'")
    assert "Upgrade Wayline" in (await troubles())["migrations"]
    monkeypatch.setattr("wayline.db.health.time", SimpleNamespace(time=lambda: time.time() + 600))
    assert "ahead of Postgres" in (await troubles())["clock"]
