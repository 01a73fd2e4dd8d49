"""A TCP proxy on loopback that can delay what passes through it, and cut its connections."""

import asyncio
import random
from collections import deque

HOST = "127.0.0.1"
DELAY, JITTER = 1.0, 0.2


class Proxy:
    def __init__(self, name, seed):
        self.name = name
        self.target = None
        self.slow = False
        self.closed = False
        self.random = random.Random(f"{seed} {name}")
        self.ends = set()

    async def start(self):
        self._server = await asyncio.get_running_loop().create_server(lambda: End(self), HOST, 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    def cut(self):
        """Reset every connection. What was on its way is lost, so a request may take effect with no answer."""
        for end in list(self.ends):
            end.transport.abort()

    def stop(self):
        self._server.close()
        self.cut()


class End(asyncio.Protocol):
    """One socket of a pair. What it receives leaves by its peer, in order."""

    def __init__(self, proxy, peer=None):
        self.proxy = proxy
        self.peer = peer
        self.held = deque()
        self.loop = asyncio.get_running_loop()

    def connection_made(self, transport):
        self.transport = transport
        self.proxy.ends.add(self)
        if self.proxy.closed:
            transport.abort()
        elif self.peer is None:
            self.dialling = self.loop.create_task(self._dial())

    async def _dial(self):
        try:
            _, self.peer = await self.loop.create_connection(lambda: End(self.proxy, self), HOST, self.proxy.target)
        except OSError:
            self.transport.abort()
        else:
            self._release()

    def data_received(self, data):
        """`None` stands for the end of the stream."""
        proxy = self.proxy
        delay = proxy.random.uniform(DELAY - JITTER, DELAY + JITTER) if proxy.slow else 0
        self.held.append((self.loop.time() + delay, data))
        if len(self.held) == 1 and self.peer:
            self._release()

    def connection_lost(self, error):
        self.proxy.ends.discard(self)
        self.data_received(None)

    def _release(self):
        out = self.peer.transport
        while self.held:
            if (wait := self.held[0][0] - self.loop.time()) > 0.001:
                self.loop.call_later(wait, self._release)
                return
            _, data = self.held.popleft()
            if data is None:
                out.close()
            elif not out.is_closing():
                out.write(data)

    # A frozen reader must hold up its writer, as it would with no proxy between them.
    def pause_writing(self):
        if not self.peer.transport.is_closing():
            self.peer.transport.pause_reading()

    def resume_writing(self):
        if not self.peer.transport.is_closing():
            self.peer.transport.resume_reading()
