"""Serves the API with uvicorn."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn

from wayline.api.app import create_app
from wayline.api.keyring import Keyring
from wayline.api.loopback import is_loopback
from wayline.api.service import Service
from wayline.engine.engine import Engine
from wayline.engine.watch import Watcher
from wayline.process import listen, url_of
from wayline.settings import Settings


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the caller's, who may run a worker beside this."""
        yield


class Server:
    """Binds its port when it is made, so that a port in use is known before all else. 0 takes a free one."""

    def __init__(self, settings: Settings, host: str = "127.0.0.1", port: int = 8000) -> None:
        self.settings = settings
        self.socket = listen(host, port)
        self.url = url_of(host, self.socket)
        self._stopping = asyncio.Event()

    def stop(self) -> None:
        self._stopping.set()

    async def run(self, ready: Callable[[], object] = lambda: None) -> None:
        """Serve until `stop`."""
        with self.socket:
            engine = Engine(self.settings)
            keyring = Keyring(engine.db, self.settings, loopback=is_loopback(self.socket.getsockname()[0]))
            async with engine.running(), keyring.running(), Watcher(engine).running() as watcher:
                config = uvicorn.Config(
                    create_app(Service(engine, watcher), keyring),
                    log_config=None,
                    log_level="warning",
                    access_log=False,
                    server_header=False,
                    proxy_headers=False,
                    ws="none",
                    backlog=4096,
                    timeout_keep_alive=75,
                    timeout_graceful_shutdown=10,
                )
                server = _Uvicorn(config)
                serving = asyncio.create_task(server.serve([self.socket]))
                serving.add_done_callback(lambda _: self.stop())
                ready()
                try:
                    await self._stopping.wait()
                finally:
                    watcher.close()
                    server.should_exit = True
                    await serving
