"""All of Wayline on one machine, for `wayline dev` and `wayline demo`."""

import asyncio
import os
import shlex
import sys
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wayline.address import DEV_ENV
from wayline.core.views import TaskView
from wayline.local.cache import Report
from wayline.local.errors import LocalError
from wayline.local.ports import HOST, is_free
from wayline.local.server import write_private
from wayline.local.servers import Servers
from wayline.process import Stoppable, ignore_signals, interrupt_on_signals, serve

if TYPE_CHECKING:
    from wayline.agents.app import App
    from wayline.api.server import Server

_CONNECTIONS = ("WAYLINE_DATABASE_URL", "WAYLINE_KAFKA_BOOTSTRAP_SERVERS")
_SHARED = (*_CONNECTIONS, "WAYLINE_NAMESPACE", "WAYLINE_URL", "WAYLINE_BLOB_URL")
# By name and not `*`, which would hide the user's own files if the folder has any.
_IGNORED = ("/.gitignore", "/env", "/env.new", "/lock", "/blobs/", "/postgres/", "/kafka.json", "/kafka-*/")


@contextmanager
def local_api(data_dir: Path, port: int, report: Report) -> Iterator["Server"]:
    """Migrated servers and an API that is yet to run. Their settings go into the environment and `<data_dir>/env`.

    Enter it in the main thread, outside any event loop. However the block ends, the servers are stopped.
    """
    given = [name for name in _CONNECTIONS if os.environ.get(name)]
    if len(given) == 1:
        [missing] = set(_CONNECTIONS) - set(given)
        raise LocalError(f"{given[0]} is set and {missing} is not. Set both for your own servers, or neither.")
    if not is_free(port):
        raise LocalError(f"Port {port} is in use, or not allowed. Stop what uses it, or choose another with --port.")
    interrupt_on_signals()
    with ExitStack() as stack:
        if not given:
            servers = stack.enter_context(Servers(data_dir, report=report))
            stack.callback(_farewell, report)
            os.environ.update(zip(_CONNECTIONS, (servers.database_url, servers.bootstrap_servers), strict=True))
        stack.callback(ignore_signals)
        yield _prepare(data_dir, port)


def _prepare(data_dir: Path, port: int) -> "Server":
    from wayline.api.server import Server
    from wayline.engine.setup import migrate
    from wayline.settings import load_settings

    blobs = data_dir.resolve() / "blobs"
    os.environ["WAYLINE_BLOB_URL"] = os.environ.get("WAYLINE_BLOB_URL") or blobs.as_uri()
    try:
        blobs.mkdir(mode=0o700, parents=True, exist_ok=True)
        _keep_out_of_git(data_dir / ".gitignore")
        settings = load_settings()
        migrate(settings)
        api = Server(settings, HOST, port)
        os.environ.update(WAYLINE_URL=api.url, WAYLINE_NAMESPACE=settings.namespace)
        write_private(data_dir / DEV_ENV.name, "".join(f"{name}={shlex.quote(os.environ[name])}\n" for name in _SHARED))
    except OSError as error:
        raise LocalError(f"Cannot write to {data_dir}: {error}. Choose another --data-dir.") from None
    return api


def _keep_out_of_git(file: Path) -> None:
    with file.open("a+", errors="replace") as stream:
        stream.seek(0)
        present = stream.read().splitlines()
        if missing := [pattern for pattern in _IGNORED if pattern not in present]:
            stream.write("\n" * bool(present) + "\n".join(missing) + "\n")


def _farewell(report: Report) -> None:
    # After a hang-up there is no terminal to write to.
    with suppress(OSError):
        report("Stopping Kafka and Postgres")


class Together:
    """Several servers as one. It is ready when all are, and when one ends the rest are stopped."""

    def __init__(self, *servers: Stoppable) -> None:
        self._servers = servers

    def stop(self) -> None:
        for server in self._servers:
            server.stop()

    async def run(self, ready: Callable[[], object]) -> None:
        starting = list(self._servers)

        async def run_one(server: Stoppable) -> None:
            def started() -> None:
                starting.remove(server)
                if not starting:
                    ready()

            try:
                await server.run(started)
            finally:
                self.stop()

        for outcome in await asyncio.gather(*map(run_one, self._servers), return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome


Show = Callable[[TaskView, list[dict[str, Any]]], None]


def run_once(
    app: "App", agent: str, input: Any, report: Report, show: Show, attend: Callable[..., Awaitable[None]] | None = None
) -> TaskView:
    """Run one task through servers that exist only for it, and `show` it with its events.

    At a terminal they stay up until Ctrl-C, so that the task can be seen in the dashboard.
    `attend` is given a client and the task's id while the task runs.
    """
    from wayline.agents.worker import Worker
    from wayline.client import AsyncClient
    from wayline.telemetry import logs

    # On the user's own servers, this keeps the task and its agents apart from theirs.
    os.environ["WAYLINE_NAMESPACE"] = os.environ.get("WAYLINE_NAMESPACE") or "wayline_demo"
    with tempfile.TemporaryDirectory(prefix="wayline-demo-") as folder:
        # Under root, Postgres may run as another user, who must be able to pass through.
        os.chmod(folder, 0o711)
        with local_api(Path(folder), 0, report) as api:
            everything = Together(api, Worker(app, api.settings))
            jobs, shown = [], []

            async def job() -> None:
                try:
                    async with AsyncClient(api.url) as client:
                        task = await client.submit(agent, input)
                        page = f"{api.url}/ui/tasks/{task.id}"
                        report(f"Dashboard: {page}")
                        if attend:
                            await attend(client, task.id)
                        task = await client.wait(task.id)
                        show(task, [event async for event in client.events(task.id)])
                        shown.append(task)
                    if sys.stdin.isatty() and sys.stdout.isatty():
                        report(f"See it in the dashboard at {page}\nCtrl-C stops everything.")
                        await asyncio.Future()
                finally:
                    everything.stop()

            logs.configure("text", "warning")
            serve(everything, lambda: jobs.append(asyncio.create_task(job())))
    if jobs and not jobs[0].cancelled():
        jobs[0].result()
    if not shown:
        raise KeyboardInterrupt
    return shown[0]
