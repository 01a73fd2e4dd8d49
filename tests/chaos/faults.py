"""The faults. Each harms one target for a few seconds, and returns once it has undone that.

One that needs work to strike returns `MISSED` if it cannot show that it struck any.
"""

import asyncio
import itertools
import json
import random
import signal
import time
from contextlib import contextmanager, suppress
from functools import partial

import psutil
import psycopg
from confluent_kafka import Producer

from tests.chaos.cluster import LEASE_SECONDS, SKEW

MISSED = "missed"
MEDDLINGS = ("lose", "duplicate", "reorder")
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
    held = partial(_ask, cluster, "SELECT key, run FROM steps WHERE worker LIKE %s", f"%-{worker.pid}-%")
    deadline = time.monotonic() + 1
    while not await held():
        if time.monotonic() > deadline:
            return MISSED
        await asyncio.sleep(0.05)
    with frozen(worker):
        runs, deadline = set(await held()), time.monotonic() + 4 * LEASE_SECONDS
        while await held() and time.monotonic() < deadline:
            await asyncio.sleep(0.25)
    # A step also leaves a frozen worker by an outcome that was already on its way.
    tasks = [key.partition("/")[0] for key, _ in runs]
    for (body,) in await _ask(cluster, "SELECT body FROM events WHERE task = ANY(%s)", tasks):
        event = json.loads(body)
        taken = event["type"] == "step_interrupted" and "error" not in event
        if taken and (f"{event['task']}/{event['step']}", event.get("run", 0)) in runs:
            return None
    return MISSED


async def _ask(cluster, *query):
    """Waits out another fault that has Postgres down."""
    deadline = time.monotonic() + 120
    while True:
        try:
            return await asyncio.to_thread(cluster.stack.sql, *query)
        except psycopg.OperationalError:
            if time.monotonic() > deadline:
                raise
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
    before = meddled(switch)
    switch.touch()
    await asyncio.sleep(seconds)
    switch.unlink()
    return MISSED if meddled(switch) == before else None


def meddled(switch):
    """How many triggers the processes have done this to."""
    tally = switch.with_suffix(".tally")
    return tally.stat().st_size if tally.exists() else 0


async def malform(cluster, _, seconds):
    errors = []

    def send():
        config = {"bootstrap.servers": cluster.servers.bootstrap_servers, "log_level": 0}
        producer = Producer({**config, "on_delivery": lambda error, _: errors.append(error)})
        keys = [None, b"", b"\xff", b"a\0b", b"a/1", b"chain-1", b"x" * 5000]
        for agent, key, body in itertools.product(("first", "third", "mixed", "pooled"), keys, NOT_TRIGGERS):
            producer.produce(f"{cluster.stack.namespace}.inbox.{agent}", body, key)
        return producer.flush(20)

    return MISSED if await asyncio.to_thread(send) or any(errors) else None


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
        **{f"{how} triggers": (meddle, [cluster.folder / how]) for how in MEDDLINGS},
        "malform triggers": (malform, [cluster.folder / "inboxes"]),
    }


def schedule(cluster, count, only=()):
    """Each kind comes once, in a shuffled order, before any comes again. Yields name, fault, target and seconds."""
    chance, kinds, deck = random.Random(f"{cluster.seed} faults"), catalogue(cluster), []
    for _ in range(count):
        deck = deck or chance.sample(list(only or kinds), len(only or kinds))
        fault, targets = kinds[name := deck.pop()]
        yield name, fault, chance.choice(targets), chance.choice((0.5, 1, 1, 2, 2, 3, 6))
