"""What Postgres and a Kafka broker have in common: one process, with a folder for its data and its log."""

import os
import shutil
import signal
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

from wayline.local import ports, processes
from wayline.local.errors import LocalError

START_SECONDS = 120
STOP_SECONDS = 15


def write_private(file: Path, text: str) -> None:
    """Replace `file`, all at once, with one that only its owner can read."""
    draft = file.with_suffix(".new")
    with open(draft, "w", opener=_private) as stream:
        stream.write(text)
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(file)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class Server(ABC):
    """A server that can be stopped, killed, wiped and started again, always on the same port."""

    stop_signal: signal.Signals

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.folder = folder
        self.data = folder / "data"
        self.log = folder / "server.log"
        self.port = 0
        self._child: subprocess.Popen[bytes] | None = None
        self._log_start = 0

    @property
    def pid(self) -> int | None:
        """The process's id, or None while it is not running."""
        return self._child.pid if self._child and self._child.poll() is None else None

    def start(self, *, wait: bool = True) -> None:
        """Start it unless it is running. A broker is ready only once most of its cluster is up: hence `wait`."""
        if self.pid is None:
            if not ports.is_free(self.port):
                raise LocalError(f"{self.name} cannot start: port {self.port} is in use. Stop what is using it.")
            self._launch()
        if wait:
            self.wait_ready()

    def wait_ready(self) -> None:
        if not processes.wait_until(self._started, START_SECONDS):
            self.kill()
            raise self._failure(f"was not ready within {START_SECONDS} s")

    def stop(self) -> None:
        """Shut it down cleanly, along with any copy that a killed parent left running on the same data."""
        for process in self._processes():
            processes.stop(process, self.stop_signal, STOP_SECONDS)
        self._collect()

    def kill(self) -> None:
        """Send SIGKILL to the server and its children."""
        for process in self._processes():
            processes.kill(process)
        self._collect()

    def wipe(self) -> None:
        """Delete its data, so that it next starts empty."""
        if self.pid is not None:
            raise LocalError(f"{self.name} is running. Stop it before wiping its data.")
        if self.data.exists():
            shutil.rmtree(self.data)

    @abstractmethod
    def _launch(self) -> None:
        """Make the data folder if there is none, and `_spawn` the server."""

    @abstractmethod
    def _is_ready(self) -> bool: ...

    @abstractmethod
    def _signature(self) -> list[str]:
        """The end of the server's command line. It names this folder, so no other process has it."""

    def _spawn(self, command: Sequence[str | Path], **options: Any) -> subprocess.Popen[bytes]:
        with open(self.log, "ab", opener=_private) as log:
            self._log_start = log.tell()
            # In a session of its own the server misses Ctrl-C, so it outlives the clients that are still finishing.
            self._child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True, **options
            )
        return self._child

    def _set_up(self, command: Sequence[str | Path], **options: Any) -> None:
        if self._spawn(command, **options).wait() != 0:
            raise self._failure("could not make its data folder")

    def _output(self) -> str:
        """What the latest process has logged."""
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def _started(self) -> bool:
        if self.pid is None:
            raise self._failure("stopped while starting")
        return self._is_ready()

    def _failure(self, what: str) -> LocalError:
        lines = [line for line in self._output().splitlines() if line.strip() and not line.startswith("\t")]
        tail = "".join(f"  {line}\n" for line in lines[-6:])
        return LocalError(
            f"{self.name} {what}:\n{tail}Mend the cause (the whole log is in {self.log}), "
            "or use a new data folder to start empty."
        )

    def _processes(self) -> list[psutil.Process]:
        pid = self.pid
        return [psutil.Process(pid)] if pid else processes.ending_with(self._signature())

    def _collect(self) -> None:
        if self._child:
            self._child.wait()
