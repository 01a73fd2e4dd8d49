"""Runs a server as the work of a whole process."""

import asyncio
import gc
import logging
import signal
from collections.abc import Callable
from typing import Protocol

import uvloop


class Stoppable(Protocol):
    async def run(self, ready: Callable[[], object]) -> None: ...

    def stop(self) -> None: ...


def serve(server: Stoppable, ready: Callable[[], object]) -> None:
    """Run until SIGTERM or SIGINT has stopped it."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")

    def started() -> None:
        # What exists now lives for ever, and thousands of steps in flight would make each collection walk it again.
        gc.freeze()
        gc.set_threshold(20_000, 20, 20)
        ready()

    async def main() -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, server.stop)
        await server.run(started)

    uvloop.run(main())
