"""Each limit is refused within a cap on memory, and what is just below it works."""

import asyncio
import sys
import tracemalloc

import httpx
import psutil
import pytest

from tests.data import values
from tests.data.values import nested
from wayline import Invalid, TooLarge, gather
from wayline.core.limits import BATCH_TASKS, BRANCHES, EVENT_BYTES, MIB, NESTING, VALUE_BYTES
from wayline.encoding import to_json


def cap(process, mebibytes):
    """Let the process allocate only this much more. Only Linux can limit a process that is running."""
    if sys.platform == "linux":
        running = psutil.Process(process.popen.pid)
        running.rlimit(psutil.RLIMIT_DATA, (running.memory_info().data + mebibytes * MIB,) * 2)


@pytest.fixture(scope="module")
async def client(shared_stack):
    api, worker = await asyncio.gather(shared_stack.spawn_api(), shared_stack.spawn_worker(values.__file__))
    cap(api, 2048)
    cap(worker, 2048)
    yield shared_stack.client()
    await shared_stack.drained()
    verified = await shared_stack.command("replay", "--verify")
    assert verified.returncode == 0, verified.stdout + verified.stderr
    assert "MemoryError" not in api.log.read_text() + worker.log.read_text()


def test_a_value_that_is_endless_as_json_is_refused_before_it_is_encoded():
    doubled = [0]
    for _ in range(100):
        doubled = [doubled, doubled]
    endless = [doubled, ["x" * MIB] * 100_000, [{"x" * MIB: 1}] * 100_000, [10**4000] * 10**6, (b"x" * MIB,) * 10**5]
    tracemalloc.start()
    try:
        for value in endless:
            with pytest.raises(TooLarge, match="16 MiB"):
                to_json(value, "it")
        with pytest.raises(TooLarge, match="10,000"):
            gather(range(10**12))
        assert tracemalloc.get_traced_memory()[1] < MIB
    finally:
        tracemalloc.stop()


async def test_the_largest_value_passes_through_handoff_then_gather_and_on_error(client):
    largest = "x" * (VALUE_BYTES - 2)
    assert (await client.run("length", largest)).result == len(largest)
    # A gather's value is a value too, and its brackets count.
    task = await client.run("chain", largest[2:])
    assert task.status == "completed", task.error
    assert task.result == largest[2:]
    with pytest.raises(TooLarge, match="Blob"):
        await client.submit("length", largest + "x")


async def test_the_deepest_value(client):
    assert (await client.run("echo", nested(NESTING))).result == nested(NESTING)
    assert (await client.run("chain", nested(NESTING - 1))).result == nested(NESTING - 1)
    with pytest.raises(Invalid, match="128 levels"):
        await client.submit("echo", nested(NESTING + 1))


@pytest.mark.parametrize(
    ("agent", "within", "beyond", "reason"),
    [
        ("store", [8 * MIB - 5] * 2, [8 * MIB - 4] * 2, "The blackboard would be"),
        ("spread", [BRANCHES, 0], [BRANCHES + 1, 0], "10,001 branches"),
        pytest.param("spread", [4, 16 * MIB - 1000], [4, 16 * MIB - 2], "64 MiB for one event", marks=pytest.mark.slow),
    ],
    ids=["blackboard", "branches", "event"],
)
async def test_a_step_that_passes_a_limit_fails_at_once(client, agent, within, beyond, reason):
    task = await client.run(agent, within)
    assert task.status == "completed", task.error
    error = (await client.run(agent, beyond)).error
    assert reason in error.message
    assert error.attempts == 1


def batch(count, input=b"0"):
    return b'{"tasks":[%b]}' % b",".join([b'{"agent":"length","delay":3600,"input":%b}' % input] * count)


@pytest.mark.slow
async def test_the_largest_requests(client, shared_stack):
    async with httpx.AsyncClient(base_url=shared_stack.url, timeout=120) as http:
        for body in (batch(BATCH_TASKS), batch(4, b'"%b"' % (b"x" * (16 * MIB - 100))).ljust(EVENT_BYTES)):
            answer = await http.post("/tasks/batch", content=body)
            assert answer.status_code == 202, answer.text[:500]


async def test_requests_beyond_a_limit_are_refused_in_little_memory(client, shared_stack):
    api = await shared_stack.spawn_api()
    cap(api, 512)
    async with httpx.AsyncClient(base_url=api.url, timeout=120) as http:
        for body, status in [
            (batch(BATCH_TASKS + 1), 413),
            (batch(1_500_000), 413),
            (batch(1).ljust(EVENT_BYTES + 1), 413),
            (batch(1, b'"%b"' % (b"x" * (VALUE_BYTES - 1))), 413),
            (batch(1, b"[%b0]" % (b"[]," * 20_000_000)), 413),
            (batch(1, b"[" * 129 + b"]" * 129), 422),
            (batch(1, b"[" * 30_000_000 + b"]" * 30_000_000), 422),
        ]:
            answer = await http.post("/tasks/batch", content=body)
            assert answer.status_code == status, answer.text[:500]

    # A body of unknown length is refused once it has passed the limit, without waiting for its end.
    reader, writer = await asyncio.open_connection(http.base_url.host, http.base_url.port)
    writer.write(b"POST /tasks HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n")
    writer.writelines([b"%x\r\n%b\r\n" % (MIB, b" " * MIB)] * 65)
    assert b" 413 " in await reader.readline()
    writer.close()
