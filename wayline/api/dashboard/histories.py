"""Keeps the histories that are being looked at, so that a live page reads only a task's new events."""

import time

from wayline.core.errors import no_task
from wayline.core.events import read_event
from wayline.core.limits import MIB
from wayline.core.timeline import Timeline
from wayline.db import reads
from wayline.db.database import Database

_KEPT_SECONDS = 60.0
_KEPT_TASKS = 16
_KEPT_BYTES = 64 * MIB


class History:
    def __init__(self) -> None:
        self.bodies: list[bytes] = []
        self.timeline = Timeline()
        self.size = 0
        self.expires = time.monotonic() + _KEPT_SECONDS

    def extend(self, bodies: list[bytes]) -> None:
        for body in bodies:
            event = read_event(body)
            # Another request may have added the same events while this one was reading them.
            if event.seq > self.timeline.seq:
                self.timeline.add(event)
                self.bodies.append(body)
                self.size += len(body)


class Histories:
    def __init__(self) -> None:
        self._kept: dict[str, History] = {}

    async def read(self, db: Database, id: str) -> History:
        history = self._kept.get(id)
        known = history.timeline.seq if history else 0
        if (progress := await reads.progress(db, id)) is None:
            self._kept.pop(id, None)
            raise no_task(id)
        _, last = progress
        # A restored backup can take a task back in time.
        if history is None or history.expires < time.monotonic() or known > last:
            history = History()
        while history.timeline.seq < last and (bodies := await reads.events(db, id, history.timeline.seq)):
            history.extend(bodies)
        self._kept.pop(id, None)
        self._kept[id] = history
        while len(self._kept) > _KEPT_TASKS or sum(each.size for each in self._kept.values()) > _KEPT_BYTES:
            del self._kept[next(iter(self._kept))]
        return history
