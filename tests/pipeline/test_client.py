"""A client that is closed, forked or moved to another loop answers or says why not. It never hangs."""

import asyncio
import subprocess
import sys

import pytest

from wayline import App, AsyncClient, Client, Invalid, WaylineError

app = App()

FORKING = """
import os, sys, wayline
client = wayline.Client(sys.argv[1])
assert client.run("echo", 1).result == 1
if not (child := os.fork()):
    sys.exit(client.run("echo", 42).result)
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), client.run("echo", 3).result)
"""


@app.agent
async def echo(number: int):
    return number


@pytest.fixture(scope="module")
async def url(shared_stack):
    await shared_stack.start(app)
    return shared_stack.url


async def test_a_client_works_on_both_sides_of_a_fork(url):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORKING, url]
    ran = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, timeout=60)
    assert (ran.stdout, ran.stderr) == ("42 3\n", "")


async def test_closing_ends_the_calls_of_other_threads_and_refuses_later_ones(url):
    client = Client(url)
    task = await asyncio.to_thread(client.submit, echo, 1, delay=1000)
    events = client.events(task.id, follow=True)
    await asyncio.to_thread(next, events)
    calls = [asyncio.to_thread(client.wait, task.id), asyncio.to_thread(list, events), asyncio.to_thread(client.close)]
    *errors, _ = await asyncio.gather(*calls, return_exceptions=True)
    assert all("This client is closed" in str(error) for error in errors), errors
    with pytest.raises(WaylineError, match="This client is closed"):
        client.get(task.id)


async def test_an_async_client_refuses_another_loop_and_calls_after_closing(url):
    async with AsyncClient(url) as client:
        await client.run(echo, 1)
        with pytest.raises(WaylineError, match="another event loop"):
            await asyncio.to_thread(asyncio.run, client.tasks())
    with pytest.raises(WaylineError, match="This client is closed"):
        await client.submit(echo, 1)


async def test_a_wrong_argument_is_named(url):
    async with AsyncClient(url) as client:
        with pytest.raises(Invalid, match="Did you mean 'status'"):
            await client.tasks(stats="failed")
        with pytest.raises(Invalid, match="is not an agent"):
            await client.submit(print, 1)
