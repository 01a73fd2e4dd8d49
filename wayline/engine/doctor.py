"""Looks a deployment over, and changes nothing. A check is left out when one that it depends on has failed."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from typing import Literal

from msgspec import Struct

from wayline.core.errors import WaylineError
from wayline.db import fleet, health, keys, migrate, outbox
from wayline.db.cipher import WrongKey
from wayline.db.database import Database
from wayline.engine.registry import Registry
from wayline.eventlog import shape, topics
from wayline.eventlog.cluster import Cluster
from wayline.eventlog.survey import Survey, survey
from wayline.settings import Settings, load_settings, misspelt

_CLOCK_SECONDS = 1.0
_OUTBOX_SECONDS = 30.0


class Finding(Struct):
    check: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    remedy: str | None = None


async def examine() -> AsyncIterator[Finding]:
    try:
        settings = load_settings()
        db = Database(settings, size=1)
    except WaylineError as error:
        yield _failed("settings", error)
        return
    yield Finding("settings", "ok", f"Namespace {settings.namespace}.")
    for name, suggestion in misspelt():
        yield Finding("settings", "warn", f"{name} is not a setting, and is ignored.", suggestion)
    registry = Registry(db)
    async for finding in _postgres(settings, db, registry):
        yield finding
    cluster = Cluster(settings)
    try:
        found = await asyncio.to_thread(survey, cluster)
    except WaylineError as error:
        yield _failed("kafka", error)
        return
    yield Finding("kafka", "ok", f"Connected to {settings.kafka_bootstrap_servers}. Brokers: {found.brokers}.")
    yield await asyncio.to_thread(_topics, cluster, found, registry)
    for finding in _replication(cluster, found):
        yield finding


async def _postgres(settings: Settings, db: Database, registry: Registry) -> AsyncIterator[Finding]:
    check = "postgres"
    try:
        for finding in _server(await health.server(settings)):
            yield finding
        check = "migrations"
        revision = await asyncio.to_thread(migrate.revision, settings)
        await db.open()
        yield Finding(check, "ok", f"At revision {revision}.")
        check = "postgres"
        needs = f"The database needs {', '.join(sorted(db.cipher.listed)) or 'no key yet'}."
        yield Finding("encryption", "ok", f"Writing with key {db.cipher.ids[0]}. {needs}" if db.cipher.ids else "Off.")
        stored = len(await keys.callers(db))
        yield Finding("access", "ok", f"Stored API keys: {stored}.")
        await registry.refresh()
        for finding in _workers(registry, await fleet.queues(db)):
            yield finding
        yield _outbox(await outbox.age(db) or 0.0)
    except WaylineError as error:
        yield _failed("encryption" if isinstance(error, WrongKey) else check, error)
    finally:
        await db.close()


def _server(server: health.ServerFacts) -> Iterator[Finding]:
    if server.standby:
        yield Finding("postgres", "fail", "The server is a standby.", "Point WAYLINE_DATABASE_URL at the primary.")
    elif not server.fsync:
        yield Finding("postgres", "warn", "fsync is off, so a power cut can lose accepted tasks.", "Turn it on.")
    else:
        yield Finding("postgres", "ok", f"Connected to version {server.version}, with{'out' * (not server.tls)} TLS.")
    if abs(server.clock_offset) > _CLOCK_SECONDS:
        side = "ahead of" if server.clock_offset > 0 else "behind"
        detail = f"This machine is {abs(server.clock_offset):.1f} s {side} Postgres, whose clock sets every deadline."
        yield Finding("clock", "warn", detail, "Run NTP on both.")
    else:
        yield Finding("clock", "ok", f"Within {_CLOCK_SECONDS:g} s of Postgres.")


def _workers(registry: Registry, queues: dict[str, tuple[int, float]]) -> Iterator[Finding]:
    staffed = {agent for worker in registry.workers for agent in worker.agents}
    remedy = "Start one with `wayline worker APP`."
    unstaffed = sorted({*registry.agents, *queues} - staffed)
    for agent in unstaffed:
        if agent in queues:
            count, age = queues[agent]
            detail = f"Agent {agent} has no live worker. Steps waiting: {count:,}, the oldest for {age:.0f} s."
            yield Finding("workers", "fail", detail, remedy)
    if idle := [agent for agent in unstaffed if agent not in queues]:
        yield Finding("workers", "warn", f"No live worker has {', '.join(idle)}.", remedy)
    elif not unstaffed and not staffed:
        yield Finding("workers", "warn", "No worker has ever started.", remedy)
    elif not unstaffed:
        yield Finding("workers", "ok", f"Every agent has a worker. Live workers: {len(registry.workers)}.")


def _outbox(age: float) -> Finding:
    if age <= _OUTBOX_SECONDS:
        return Finding("outbox", "ok", f"The log is {age:.1f} s behind the database.")
    remedy = "Start an API or a worker. If one is running, its log says why it cannot write to Kafka."
    return Finding("outbox", "fail", f"Events have waited {age:.0f} s to reach the log.", remedy)


def _topics(cluster: Cluster, found: Survey, registry: Registry) -> Finding:
    try:
        shape.describe(cluster)
    except WaylineError as error:
        return _failed("topics", error)
    needed = topics.needed(cluster, registry.agents)
    if missing := [topic.name for topic in needed if topic.name not in found.topics]:
        remedy = "Run `wayline migrate`. A worker makes its own inboxes when it starts."
        return Finding("topics", "fail", f"Kafka lacks {', '.join(missing)}.", remedy)
    return Finding("topics", "ok", f"All {len(needed)} exist, and the log is kept for ever.")


def _replication(cluster: Cluster, found: Survey) -> Iterator[Finding]:
    if (log := found.topics.get(cluster.log)) is None:
        return
    least = int(found.log_config.get("min.insync.replicas", 1))
    state = f"The log has replication factor {log.copies} and min.insync.replicas={least}"
    if behind := [name for name, topic in found.topics.items() if topic.in_sync < topic.copies]:
        detail = f"Copies of {', '.join(sorted(behind))} are out of sync."
        yield Finding("replication", "fail" if log.in_sync < least else "warn", detail, "Bring back the lost brokers.")
    elif log.copies < 3 or least < 2 or least >= log.copies:
        remedy = "In production, give it 3 copies and min.insync.replicas=2."
        yield Finding("replication", "warn", f"{state}, so one broker's failure can lose events or stop it.", remedy)
    elif found.log_config.get("unclean.leader.election.enable") == "true":
        remedy = "Set unclean.leader.election.enable=false on it."
        yield Finding("replication", "warn", "A copy of the log that lacks events may become its leader.", remedy)
    else:
        yield Finding("replication", "ok", f"{state}.")


def _failed(check: str, error: WaylineError) -> Finding:
    """An error's last sentence is its remedy."""
    cause, _, remedy = str(error).rpartition(". ")
    return Finding(check, "fail", f"{cause}.", remedy) if cause else Finding(check, "fail", remedy)
