"""Chooses free loopback ports."""

import random
import socket
from collections.abc import Iterator

from wayline.local.errors import LocalError

HOST = "127.0.0.1"

# Below the range that systems give to outgoing connections, one of which could take the port of a restarting server.
PORTS = range(20_000, 32_000)


def free_ports(seed: str, among: range = PORTS) -> Iterator[int]:
    """Yield distinct free ports. The same seed gives the same ones while they are free, so clients can reconnect."""
    yield from filter(is_free, random.Random(seed).sample(among, 500))
    raise LocalError(f"Found no free port from {among.start} to {among.stop} on {HOST}. Check that loopback is up.")


def is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True
