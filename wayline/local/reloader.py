"""Keeps a worker running in a process of its own, and replaces it when the app's code changes."""

import asyncio
import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.util import cache_from_source
from itertools import islice
from pathlib import Path

from watchfiles import awatch

from wayline.local.cache import Report
from wayline.local.errors import LocalError
from wayline.local.projects import folders, is_python

_GRACE_SECONDS = "2"
_KILL_SECONDS = 15
_MOST_FOLDERS = 2000


class Reloader:
    def __init__(self, app: str, folder: Path, report: Report) -> None:
        self.agents = ""
        self._app, self._folder, self._report = app, folder, report
        self._stopping = False
        self._changed: set[str] = set()
        self._wake = asyncio.Event()

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()

    async def run(self, ready: Callable[[], object]) -> None:
        """Raises if the first worker does not start. After that, a broken app only waits for its next change."""

        def started(agents: str) -> None:
            first, self.agents = not self.agents, agents
            if first:
                ready()

        while not self._stopping:
            # Begun before the worker reads the code, so that no change falls between the two.
            unwatch = asyncio.Event()
            watching = asyncio.create_task(self._watch(unwatch))
            try:
                await self._keep_running(started)
            finally:
                unwatch.set()
                await watching
            if self._changed and not self._stopping:
                self._forget_changed()

    async def _keep_running(self, started: Callable[[str], None]) -> None:
        """Return once the code has changed or we must stop."""
        while not self._wake.is_set():
            was_ready = await self._run_worker(started)
            if self._wake.is_set():
                return
            if not self.agents:
                raise LocalError("The worker did not start. Correct what it says above, and run `wayline dev` again.")
            self._report("The worker died. Starting another." if was_ready else "Waiting for the code to change.")
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), 1 if was_ready else None)

    async def _run_worker(self, started: Callable[[str], None]) -> bool:
        """Run one worker until it ends or must. Returns whether it ever was ready."""
        ours, theirs = socket.socketpair()
        with theirs:
            # In a session of its own it misses Ctrl-C, which with our signal would be two and cut its grace short.
            worker = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "wayline", "worker", f"--lifeline={theirs.fileno()}", "--", self._app),
                env={"WAYLINE_GRACE_SECONDS": _GRACE_SECONDS, "PYTHONUNBUFFERED": "1", **os.environ},
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        reader, writer = await asyncio.open_connection(sock=ours)

        async def listen() -> None:
            if agents := await reader.readline():
                heard.set()
                started(agents.decode().strip())

        heard = asyncio.Event()
        listening, *ends = map(asyncio.create_task, (listen(), worker.wait(), self._wake.wait()))
        try:
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in (listening, *ends):
                task.cancel()
            await _end(worker)
            writer.close()
        return heard.is_set()

    async def _watch(self, unwatch: asyncio.Event) -> None:
        # Folder by folder, because a recursive watch would take in the servers' data and every installed package.
        found = islice(folders(self._folder), _MOST_FOLDERS)
        watched = {self._folder, *(folder for folder, names in found if names)}
        async for changes in awatch(
            *watched,
            watch_filter=lambda _, path: is_python(os.path.basename(path)),
            recursive=False,
            stop_event=unwatch,
            ignore_permission_denied=True,
        ):
            self._changed.update(path for _, path in changes)
            self._wake.set()

    def _forget_changed(self) -> None:
        self._report(f"{', '.join(sorted(map(os.path.basename, self._changed))[:5])} changed. Reloading.")
        for path in self._changed:
            # Python takes bytecode for current if the source has the same size, and the same time to the second.
            with suppress(OSError):
                os.unlink(cache_from_source(path))
        self._changed.clear()
        self._wake.clear()


async def _end(worker: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        worker.terminate()
        try:
            await asyncio.wait_for(worker.wait(), _KILL_SECONDS)
        except TimeoutError:
            worker.kill()
    await worker.wait()
