"""Three brokers, Postgres, two APIs and three workers, with a proxy on every link to Postgres, Kafka and an API."""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from tests.chaos.proxy import HOST, Proxy
from tests.servers import data_folder, spare_ports
from tests.stack import Stack, until
from wayline.engine.setup import migrate
from wayline.local import Servers

HERE = Path(__file__).parent
LEASE_SECONDS = 3
SKEW = 3660
"""Just over an hour, as Kafka by default refuses a record from more than an hour ahead."""


class Node:
    """An API or a worker, which is started again whenever it ends, as a supervisor would."""

    def __init__(self, name, arguments, env, folder, skew):
        self.name = name
        self.arguments = arguments
        self.env = env
        self.log = folder / f"{name}.log"
        self.skew = skew
        self.crashes = []
        """The exit code of each time that it ended by itself once it had been ready."""
        self._start()

    @property
    def pid(self):
        return self._child.pid if self._child.poll() is None else None

    def is_ready(self):
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            return b" is ready " in log.read()

    def supervise(self):
        if self.pid is None:
            if not self._doomed and self.is_ready():
                self.crashes.append(self._child.returncode)
            self._start()

    async def end(self, number):
        self._doomed, child = True, self._child
        child.send_signal(number)
        await asyncio.to_thread(child.wait)

    def _start(self):
        self._doomed = False
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            command = [sys.executable, "-P", HERE / "launch.py", *self.arguments]
            env = {**self.env, "CHAOS_SKEW": str(self.skew)}
            # A session of its own gets an equal share of the CPU with each server, and no signal from the terminal.
            self._child = subprocess.Popen(command, env=env, stdout=log, stderr=log, start_new_session=True)


class Cluster:
    def __init__(self, seed, folder, mutation):
        self.seed = seed
        self.folder = folder
        self.mutation = mutation
        self.apis, self.workers = [], []
        self.links = {"postgres": [], "kafka": [], "api": []}

    @property
    def nodes(self):
        return self.apis + self.workers

    @asynccontextmanager
    async def running(self):
        async with AsyncExitStack() as self._exits:
            await self._start_servers()
            for number in (1, 2):
                port = next(self._ports)
                await self._link("api", f"clients to api-{number}", port)
                self.apis.append(await self._node(f"api-{number}", "api", "--port", str(port)))
            for number, skew in enumerate((0, 0, SKEW), 1):
                self.workers.append(await self._node(f"worker-{number}", "worker", HERE / "agents.py", skew=skew))
            self._exits.callback(asyncio.create_task(self._supervise()).cancel)
            await until(lambda: all(node.pid and node.is_ready() for node in self.nodes), 150)
            yield self

    async def _start_servers(self):
        self.servers = servers = Servers(self._exits.enter_context(data_folder()), brokers=3)
        self._ports = spare_ports(seed=f"chaos {os.getpid()}")
        for broker in servers.brokers:
            # Wayline is told of the proxied listener alone. The brokers and the checker use the plain one.
            port, plain = next(self._ports), f"PLAINTEXT://{HOST}:{{port}}"
            proxy = await self._link("kafka", f"all to broker-{broker.node_id}", port)
            broker.properties |= {
                "listeners": f"{plain},CONTROLLER://{HOST}:{{controller_port}},PROXIED://{HOST}:{port}",
                "advertised.listeners": f"{plain},PROXIED://{HOST}:{proxy.port}",
                "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,PROXIED:PLAINTEXT",
            }
        self._exits.callback(servers.stop)
        await asyncio.to_thread(servers.start)
        self.stack = Stack(servers, self.folder, partitions=4, lease_seconds=LEASE_SECONDS, grace_seconds=1)
        await asyncio.to_thread(migrate, self.stack.settings())

    async def _link(self, kind, name, target):
        proxy = await Proxy(name, self.seed).start()
        proxy.target = target
        self._exits.callback(proxy.stop)
        self.links[kind].append(proxy)
        return proxy

    async def _node(self, name, *arguments, skew=0):
        postgres = self.servers.postgres
        proxy = await self._link("postgres", f"{name} to Postgres", postgres.port)
        env = self.stack.env(
            database_url=postgres.url.replace(f":{postgres.port}/", f":{proxy.port}/"),
            kafka_bootstrap_servers=",".join(f"{HOST}:{link.port}" for link in self.links["kafka"]),
        )
        env |= {"CHAOS_FOLDER": str(self.folder), "CHAOS_MUTATION": self.mutation}
        node = Node(name, arguments, env, self.folder, skew)
        self._exits.push_async_callback(node.end, signal.SIGKILL)
        return node

    async def _supervise(self):
        while True:
            for node in self.nodes:
                node.supervise()
            await asyncio.sleep(0.2)
