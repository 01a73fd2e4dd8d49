"""A migrated namespace on real servers, with APIs and workers in this process or in processes of their own."""

import asyncio
import inspect
import json
import os
import re
import secrets
import subprocess
import sys
import time
from contextlib import AsyncExitStack, suppress

import psycopg
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from wayline import AsyncClient
from wayline.agents.worker import Worker
from wayline.api.server import Server
from wayline.engine.setup import migrate
from wayline.settings import Settings


async def until(condition, timeout=60):
    """Wait for a function, plain or async, to return something true, and return that."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if value := (await value if inspect.isawaitable(value) else value):
            return value
        assert time.monotonic() < deadline, f"still false after {timeout} s: {inspect.getsource(condition).strip()}"
        await asyncio.sleep(0.02)


class Process:
    """A `wayline` command that keeps running."""

    def __init__(self, arguments, env, log, python=sys.executable):
        self.log = log
        with log.open("w") as output:
            command = [python, "-m", "wayline", *map(str, arguments)]
            self.popen = subprocess.Popen(command, env=env, stdout=output, stderr=subprocess.STDOUT)

    async def says(self, pattern):
        await until(lambda: re.search(pattern, self.log.read_text()) or self.popen.poll() is not None)
        found = re.search(pattern, self.log.read_text())
        assert found, self.log.read_text()
        return found

    async def ended(self):
        await until(lambda: self.popen.poll() is not None)
        return self.popen.returncode

    def kill(self):
        self.popen.kill()
        self.popen.wait()


class Stack:
    def __init__(self, servers, folder, **settings):
        self.folder = folder
        self.values = {
            "database_url": servers.database_url,
            "kafka_bootstrap_servers": servers.bootstrap_servers,
            "namespace": f"t{secrets.token_hex(5)}",
            "partitions": 2,
            "grace_seconds": 0,
            "log_format": "text",
            **settings,
        }
        self.namespace = self.values["namespace"]
        self.url = None
        self._exits = AsyncExitStack()

    async def __aenter__(self):
        await asyncio.to_thread(migrate, self.settings())
        self._exits.push_async_callback(asyncio.to_thread, self._remove)
        return self

    async def __aexit__(self, *_):
        await self._exits.aclose()

    def settings(self, **changes):
        return Settings(**{**self.values, **changes})

    def env(self, **changes):
        values = {**self.values, **({"url": self.url} if self.url else {}), **changes}
        outside = {name: value for name, value in os.environ.items() if not name.startswith("WAYLINE_")}
        return {
            **outside,
            **{
                f"WAYLINE_{name.upper()}": json.dumps(value) if isinstance(value, dict) else str(value)
                for name, value in values.items()
            },
        }

    async def start(self, app, **settings):
        """An API and a worker in this process. Returns a client."""
        await asyncio.gather(self.api(**settings), self.worker(app, **settings))
        return self.client()

    async def api(self, **settings):
        server = await self._serve(Server(self.settings(**settings), port=0))
        self.url = server.url
        return server

    async def worker(self, app, agents=None, **settings):
        return await self._serve(Worker(app, self.settings(**settings), agents))

    def client(self, url=None, **options):
        client = AsyncClient(url or self.url, **options)
        self._exits.push_async_callback(client.close)
        return client

    async def stop(self, server):
        """Stop an API or a worker of this process, and wait until it has ended."""
        server.stop()
        await server.serving

    def spawn(self, *arguments, **settings):
        process = Process(arguments, self.env(**settings), self.folder / f"{arguments[0]}-{secrets.token_hex(3)}.log")
        self._exits.callback(process.kill)
        return process

    async def spawn_api(self, port=0, **settings):
        process = self.spawn("api", "--port", port, **settings)
        self.url = process.url = (await process.says(r"ready at (http://[\w.:]+)"))[1]
        return process

    async def spawn_worker(self, app, *arguments, **settings):
        process = self.spawn("worker", app, *arguments, **settings)
        process.id = (await process.says(r"Worker (\S+) is ready"))[1]
        return process

    async def command(self, *arguments, input=None, **settings):
        """Run a `wayline` command to its end."""
        command = [sys.executable, "-m", "wayline", *map(str, arguments)]
        options = {
            "env": self.env(**settings),
            "cwd": self.folder,
            "input": input,
            "capture_output": True,
            "text": True,
        }
        return await asyncio.to_thread(subprocess.run, command, timeout=150, **options)

    def sql(self, statement, *params):
        with psycopg.connect(self.values["database_url"], autocommit=True) as connection:
            connection.execute(f'SET search_path = "{self.namespace}"')
            cursor = connection.execute(statement, params or None)
            return cursor.fetchall() if cursor.description else None

    async def drained(self):
        await until(lambda: not self.sql("SELECT 1 FROM outbox LIMIT 1"))

    def records(self, topic="events"):
        """All that a topic holds, read by a consumer that shares no code with Wayline."""
        name = f"{self.namespace}.{topic}"
        config = {"bootstrap.servers": self.values["kafka_bootstrap_servers"], "group.id": secrets.token_hex(4)}
        consumer = Consumer(
            {**config, "enable.partition.eof": True, "enable.auto.commit": False, "fetch.wait.max.ms": 5}
        )
        try:
            unread = set(consumer.list_topics(name, 10).topics[name].partitions)
            consumer.assign([TopicPartition(name, partition, OFFSET_BEGINNING) for partition in unread])
            records = []
            while unread:
                for record in consumer.consume(10_000, 0.05):
                    if record.error():
                        unread.discard(record.partition())
                    else:
                        records.append(record)
            return records
        finally:
            consumer.close()

    async def _serve(self, server):
        ready = asyncio.Event()
        server.serving = asyncio.create_task(server.run(ready.set))
        server.serving.add_done_callback(lambda _: ready.set())
        await ready.wait()
        if server.serving.done():
            await server.serving
        self._exits.push_async_callback(self.stop, server)
        return server

    def _remove(self):
        with suppress(psycopg.OperationalError, KafkaException):
            self.sql(f'DROP SCHEMA IF EXISTS "{self.namespace}" CASCADE')
            admin = AdminClient({"bootstrap.servers": self.values["kafka_bootstrap_servers"], "log_level": 0})
            if topics := [
                name for name in admin.list_topics(timeout=5).topics if name.startswith(f"{self.namespace}.")
            ]:
                for deleted in admin.delete_topics(topics, request_timeout=10).values():
                    deleted.result()
