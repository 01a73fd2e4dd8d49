"""Runs an app's sources and subscribers. Each turns records into tasks whose ids make a second reading harmless."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Container
from concurrent.futures import CancelledError
from contextlib import asynccontextmanager
from functools import partial

from msgspec import Raw
from msgspec.structs import replace

from wayline.agents.app import App
from wayline.agents.sources import Source
from wayline.agents.subscribers import Subscriber
from wayline.core.commands import Submit
from wayline.core.errors import Conflict, Invalid, TooLarge
from wayline.core.events import FORMAT, BrokenHistory, Event, read_event
from wayline.core.limits import check_traceparent
from wayline.core.state import Fault
from wayline.db import reads, subscribers
from wayline.engine import loops
from wayline.engine.engine import Engine
from wayline.eventlog import topics
from wayline.eventlog.feed import Feed, Record

_log = logging.getLogger("wayline")
Accept = Callable[[list[Record]], Awaitable[None]]


class Feeds:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._loop = asyncio.get_running_loop()
        self._feeds: dict[str, Feed] = {}
        self._accepting: set[asyncio.Task[None]] = set()
        self._closing = False

    @asynccontextmanager
    async def running(self, app: App, agents: Container[str]) -> AsyncIterator[None]:
        """Those of `agents`, and the sources of agents that the app names and another process has."""
        cluster, namespace = self._engine.cluster, self._engine.settings.namespace
        own = {topic.name for topic in topics.needed(cluster)}
        for source in app.sources:
            if source.topic in own or source.topic.startswith(cluster.inbox("")):
                raise Invalid(f"{source.topic} is Wayline's own topic, and cannot be a source. Use @app.on.")
            if source.agent in agents or source.agent not in app.agents:
                self._add(source.topic, source.group(namespace), partial(self._from_source, source))
        for subscriber in app.subscribers:
            if subscriber.agent in agents:
                since = await subscribers.enrol(self._engine.db, subscriber.agent, from_now=subscriber.start == "now")
                self._add(cluster.log, subscriber.group(namespace), partial(self._from_log, subscriber), since)
        for feed in self._feeds.values():
            feed.start()
        try:
            yield
        finally:
            self._closing = True
            for feed in self._feeds.values():
                feed.stop()
            await loops.stop(*self._accepting)
            deadline = time.monotonic() + 3
            for feed in self._feeds.values():
                await asyncio.to_thread(feed.join, max(deadline - time.monotonic(), 0))

    def _add(self, topic: str, group: str, accept: Accept, since: float = 0.0) -> None:
        trouble = loops.Trouble(f"Starting tasks for {group}")

        def accepted(records: list[Record]) -> bool:
            try:
                return asyncio.run_coroutine_threadsafe(self._insist(trouble, accept, records), self._loop).result()
            except CancelledError:
                return False

        self._feeds[group] = Feed(self._engine.cluster, topic, group, accepted, since)

    async def _insist(self, trouble: loops.Trouble, accept: Accept, records: list[Record]) -> bool:
        """No record is passed over for a fault that is not its own, such as an outage or a missing key."""
        task = asyncio.current_task()
        assert task is not None
        self._accepting.add(task)
        task.add_done_callback(self._accepting.discard)
        while not self._closing:
            try:
                await accept(records)
            except Exception as error:
                await trouble.failed(error)
            else:
                trouble.passed()
                return True
        return False

    async def _from_source(self, source: Source, records: list[Record]) -> None:
        commands = []
        for record in records:
            command = source.command(record.partition, record.offset, record.identity(), record.value)
            command.traceparent = check_traceparent(record.headers.get("traceparent", b"").decode("latin-1"))
            commands.append(command)
        await self._submit(commands)

    async def _from_log(self, subscriber: Subscriber, records: list[Record]) -> None:
        since = self._feeds[subscriber.group(self._engine.settings.namespace)].since
        events = []
        for record in records:
            type, status = (record.headers.get(name, b"").decode("latin-1") for name in ("type", "status"))
            if type and subscriber.may_want(type, status):
                event = await self._event(record)
                if event and event.at >= since and subscriber.match(event):
                    events.append(event)
        if events:
            # A deleted task has no head, so what was deleted does not come back as a subscriber's input.
            heads = await subscribers.heads(self._engine.db, {event.task for event in events})
            commands = [subscriber.command(event, heads[event.task]) for event in events if event.task in heads]
            await self._submit([command for command in commands if command])

    async def _event(self, record: Record) -> Event | None:
        """An event in parts is read from Postgres at its last part, so no commit or rebalance can fall inside it."""
        number, _, parts = record.headers.get("part", b"1/1").partition(b"/")
        if number != parts:
            return None
        try:
            if parts == b"1":
                return read_event(self._engine.db.cipher.unseal(record.value or b""))
            task, seq = (record.key or b"").decode(), int(record.headers["seq"])
            return next(map(read_event, await reads.events(self._engine.db, task, seq - 1, 1)), None)
        except (BrokenHistory, KeyError, ValueError) as error:
            if record.headers.get("version", b"") not in (b"", b"%d" % FORMAT):
                raise
            _log.warning("Skipped offset %d of the log's partition %d. %s", record.offset, record.partition, error)
            return None

    async def _submit(self, commands: list[Submit]) -> None:
        """Each is a request of its own, so that a refusal touches no other. They still share one transaction."""
        sent = [self._engine.settler.submit([command], patient=True) for command in commands]
        for command, outcome in zip(commands, await asyncio.gather(*sent, return_exceptions=True), strict=True):
            if isinstance(outcome, TooLarge):
                plan = replace(command.plan, input=Raw(b"null"))
                await self._submit([replace(command, plan=plan, fault=Fault("limit", "TooLarge", str(outcome)))])
            elif isinstance(outcome, BaseException) and not isinstance(outcome, Conflict):
                # A conflict means that the record has had its task, which was deleted since.
                raise outcome
