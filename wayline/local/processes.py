"""Finds and ends processes. A `psutil.Process` never signals a stranger that has inherited its pid."""

import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import psutil


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def is_alive(process: psutil.Process) -> bool:
    """A zombie counts as dead once its last thread is gone, because in a container nobody may ever collect it."""
    try:
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.NoSuchProcess:
        return False


def ending_with(arguments: Sequence[str]) -> list[psutil.Process]:
    """Return this user's processes whose command line ends with `arguments`."""
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.cmdline()[-len(arguments) :] == list(arguments) and os.geteuid() in (0, process.uids().real):
                found.append(process)
    return found


def stop(process: psutil.Process, polite: signal.Signals, patience: float) -> None:
    """Ask the process to end, and kill it if it has not within `patience` seconds or if we are interrupted."""
    try:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(polite)
            process.resume()
        wait_until(lambda: not is_alive(process), patience)
    finally:
        kill(process)


def kill(process: psutil.Process) -> None:
    tree = [process]
    with suppress(psutil.NoSuchProcess):
        # Postgres's children each leave its process group, so they are listed, while it is too frozen to fork more.
        process.suspend()
        tree += process.children(recursive=True)
    for member in tree:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    wait_until(lambda: not any(map(is_alive, tree)), 30)
