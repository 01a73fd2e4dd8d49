"""Runs a server as the work of a whole process."""

import asyncio
import ctypes
import errno
import gc
import os
import platform
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

import uvloop

from wayline.core.errors import WaylineError

_ORPHAN_SECONDS = 5
_M_ARENA_MAX = -8


class Stoppable(Protocol):
    async def run(self, ready: Callable[[], object]) -> None: ...

    def stop(self) -> None: ...


def serve(server: Stoppable, ready: Callable[[], object]) -> None:
    """Run until SIGTERM or SIGINT has stopped it."""

    # glibc would give each of Kafka's short-lived threads a heap of its own, and each heap keeps its peak for ever.
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 4)

    def started() -> None:
        # What exists now lives for ever, and thousands of steps in flight would make each collection walk it again.
        gc.freeze()
        gc.set_threshold(200_000, 10, 10)
        ready()

    async def main() -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, server.stop)
        await server.run(started)

    uvloop.run(main())


def listen(host: str, port: int, options: str = "--") -> socket.socket:
    """`options` is how the names of the options for the host and the port begin."""
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=4096
        )
    except (OSError, OverflowError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            cause = f"Port {port} is in use. Stop what uses it, or choose another with {options}port."
        else:
            cause = f"Wayline cannot listen on {host}:{port}: {error}. Choose another {options}host or {options}port."
        raise WaylineError(cause) from None


def url_of(host: str, listening: socket.socket) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{listening.getsockname()[1]}"


def interrupt_on_signals() -> None:
    """Make SIGTERM and SIGHUP act as Ctrl-C does, so that clean-up runs. Under nohup, SIGHUP stays ignored."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        # As SIGTERM, it also reaches the handler that `serve` sets.
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))


def ignore_signals() -> None:
    """For the last clean-up, which an impatient second Ctrl-C must not cut short."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)


class Lifeline:
    """A socket to the parent. The system closes it however the parent dies, and this process then ends too."""

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.set_inheritable(False)
        self._socket.setblocking(True)
        threading.Thread(target=self._hold, name="wayline-lifeline", daemon=True).start()

    def tell(self, line: str) -> None:
        with suppress(OSError):
            self._socket.sendall(f"{line}\n".encode())

    def _hold(self) -> None:
        with suppress(OSError):
            self._socket.recv(1)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_ORPHAN_SECONDS)
        os._exit(1)
