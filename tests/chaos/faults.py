"""The faults. Each harms one target for a few seconds, and returns once it has undone that."""

import asyncio
import itertools
import random
import signal
import time
from contextlib import contextmanager, suppress
from functools import partial

import psutil
import psycopg
from confluent_kafka import Producer

from tests.chaos.cluster import LEASE_SECONDS, SKEW

NOT_TRIGGERS = [
    *(None, b"", b"\xff\xfe", b"{", b"[]", b"null", b'{"step":"1"}', b'{"step":1.5}', b"[" * 5000),
    *(b'{"step":%d,"size":%d}' % pair for pair in itertools.product((-1, 0, 1, 2, 2**63, 10**30), (-1, 0, 2**62))),
]


@contextmanager
def frozen(target):
    stopped = []
    try:
        with suppress(psutil.NoSuchProcess):
            if pid := target.pid:
                stopped.append(parent := psutil.Process(pid))
                parent.suspend()
                stopped += parent.children(recursive=True)
        _signal(stopped, signal.SIGSTOP)
        yield pid
    finally:
        _signal(stopped, signal.SIGCONT)


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


async def freeze(cluster, target, seconds):
    with frozen(target):
        await asyncio.sleep(seconds)


async def outlive_lease(cluster, worker, seconds):
    """Freeze a worker until its steps have been taken from it, so that it wakes with outcomes that nobody wants."""
    with frozen(worker) as pid:
        deadline = time.monotonic() + 4 * LEASE_SECONDS
        await asyncio.sleep(LEASE_SECONDS)
        while time.monotonic() < deadline:
            with suppress(psycopg.OperationalError):
                held = "SELECT 1 FROM steps WHERE worker LIKE %s LIMIT 1"
                if not await asyncio.to_thread(cluster.stack.sql, held, f"%-{pid}-%"):
                    return
            await asyncio.sleep(0.25)


async def kill_node(cluster, node, seconds):
    await node.end(signal.SIGKILL)
    await asyncio.sleep(seconds)


async def shift_clock(cluster, worker, seconds):
    """Stop a worker politely. It comes back with its clock an hour off, the other way if it was off before."""
    worker.skew = -worker.skew or -SKEW
    await worker.end(signal.SIGTERM)


async def restart(how, cluster, server, seconds):
    await asyncio.to_thread(getattr(server, how))
    await asyncio.sleep(seconds / 4)
    await asyncio.to_thread(server.start)


async def cut(cluster, proxy, seconds):
    """First the answers are held back, so that the cut falls between requests that took effect and their answers."""
    proxy.slow = True
    await asyncio.sleep(1.5)
    proxy.slow, proxy.closed = False, True
    proxy.cut()
    await asyncio.sleep(seconds / 4)
    proxy.closed = False


async def delay(cluster, proxy, seconds):
    proxy.slow = True
    await asyncio.sleep(seconds + 1)
    proxy.slow = False


async def meddle(cluster, switch, seconds):
    switch.touch()
    await asyncio.sleep(seconds)
    switch.unlink()


async def malform(cluster, _, seconds):
    def send():
        producer = Producer({"bootstrap.servers": cluster.servers.bootstrap_servers, "log_level": 0})
        keys = [None, b"", b"\xff", b"a\0b", b"a/1", b"chain-1", b"x" * 5000]
        for agent, key, body in itertools.product(("first", "third", "mixed", "pooled"), keys, NOT_TRIGGERS):
            producer.produce(f"{cluster.stack.namespace}.inbox.{agent}", body, key)
        producer.flush(20)

    await asyncio.to_thread(send)


def catalogue(cluster):
    """By name: the fault, and the targets that it chooses from."""
    postgres, brokers = [cluster.servers.postgres], cluster.servers.brokers
    return {
        "kill worker": (kill_node, cluster.workers),
        "kill api": (kill_node, cluster.apis),
        "kill broker": (partial(restart, "kill"), brokers),
        "kill postgres": (partial(restart, "kill"), postgres),
        "restart postgres": (partial(restart, "stop"), postgres),
        "freeze worker": (freeze, cluster.workers),
        "freeze api": (freeze, cluster.apis),
        "freeze broker": (freeze, brokers),
        "freeze postgres": (freeze, postgres),
        "outlive lease": (outlive_lease, cluster.workers),
        "shift clock": (shift_clock, cluster.workers[-1:]),
        **{f"cut {kind}": (cut, links) for kind, links in cluster.links.items()},
        **{f"delay {kind}": (delay, links) for kind, links in cluster.links.items()},
        **{f"{how} triggers": (meddle, [cluster.folder / how]) for how in ("lose", "duplicate", "reorder")},
        "malform triggers": (malform, [cluster.folder / "inboxes"]),
    }


def schedule(cluster, count, only=()):
    """Each kind comes once, in a shuffled order, before any comes again. Yields name, fault, target and seconds."""
    chance, kinds, deck = random.Random(f"{cluster.seed} faults"), catalogue(cluster), []
    for _ in range(count):
        deck = deck or chance.sample(list(only or kinds), len(only or kinds))
        fault, targets = kinds[name := deck.pop()]
        yield name, fault, chance.choice(targets), chance.choice((0.5, 1, 1, 2, 2, 3, 6))
