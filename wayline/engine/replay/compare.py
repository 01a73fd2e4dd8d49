"""Sets one task's rows beside what its history gives, and names each field that differs."""

from collections.abc import Iterator
from typing import Any

import msgspec

from wayline.core.errors import WaylineError, shorten
from wayline.core.events import NewerFormat, read_event
from wayline.core.history import follow
from wayline.core.state import Head
from wayline.core.task import Task
from wayline.core.values import decode
from wayline.db import audit
from wayline.db.audit import Rows, Version
from wayline.db.cipher import Cipher, WrongKey
from wayline.db.database import Row
from wayline.engine.replay.report import Difference

_MICROSECOND = 1e-6
_ABSENT = object()


class Comparison:
    """Give it each of the task's events in order, then call `finish`."""

    def __init__(self, id: str, rows: Rows, top: int | None, due: int, cipher: Cipher) -> None:
        self.id = id
        self.rows = rows
        self.pending = 0
        self.mendable: list[Difference] = []
        self.lasting: list[Difference] = []
        """What the log cannot put right."""
        self.right_rows: dict[tuple[str, str], Row | None] = {}
        self.right_events: dict[int, bool] = {}
        """For each wrong event, whether the log's takes its place."""
        self._top = top
        self._due = due
        self._cipher = cipher
        self._task = Task(Head(id))
        self._broken = False
        self._kept: list[int] = []

    def take(self, version: Version) -> None:
        _, seq, kept, logged = version
        if logged is None and (kept is None or self._top is None or seq > self._top):
            # It was committed after the rows were read.
            return
        field = f"events[{seq}]"
        try:
            plain = self._cipher.unseal(logged or kept or b"")
            event = read_event(plain)
            if event.status == "deleted":
                self._forget_past(seq)
            if not self._broken:
                follow(self._task, event, plain)
        except (WrongKey, NewerFormat):
            raise
        except WaylineError as error:
            self._broken = True
            self.lasting.append(Difference(self.id, field, str(error)))
        if kept is not None:
            self._kept.append(seq)
        if logged is None and seq > self._due:
            self.pending += 1
        elif logged is None:
            self.lasting.append(Difference(self.id, field, "the log lacks it; `wayline replay --to-log` writes it"))
        elif kept is None:
            self._wrong_event(seq, True, [(field, "the database lacks it")])
        elif kept != logged:
            self._wrong_event(seq, True, list(self._unlike(f"{field}.body", kept, self._cipher.unseal(logged))))

    def finish(self) -> None:
        if self._broken:
            # With no whole history, there is nothing to hold the rows against or to mend them from.
            self.lasting, self.mendable = [*self.mendable, *self.lasting], []
            return
        expected = audit.rows_of(self._task, self._cipher) if self._task.head.seq else {}
        for table, key in sorted(expected.keys() | self.rows.keys()):
            stored, right = self.rows.get((table, key)), expected.get((table, key))
            if stored != right and (found := list(self._unlike_rows(table, key, stored, right))):
                self.right_rows[table, key] = right
                self.mendable += (Difference(self.id, *pair) for pair in found)
        if self.mendable and self._stored_seq() > self._task.head.seq:
            self.lasting, self.mendable = [*self.lasting, *self.mendable], []

    def _forget_past(self, seq: int) -> None:
        """A deletion needs no past, and once it is on the log the database should keep none."""
        self.lasting, self.mendable, self.right_events, self._broken = [], [], {}, False
        for earlier in self._kept if seq <= self._due else ():
            self._wrong_event(
                earlier, False, [(f"events[{earlier}]", "the task was deleted, but this is still stored")]
            )

    def _wrong_event(self, seq: int, replaced: bool, found: list[tuple[str, str]]) -> None:
        if found:
            self.right_events[seq] = replaced
            self.mendable += (Difference(self.id, *pair) for pair in found)

    def _stored_seq(self) -> int:
        """How far the task's own row has got. If that is past its history, mending would rewind it."""
        if (row := self.rows.get(("tasks", self.id))) is None:
            return 0
        stored = dict(zip(audit.COLUMNS["tasks"], row, strict=True))
        try:
            return min(int(stored["seq"]), msgspec.json.decode(self._cipher.unseal(stored["data"]), type=Head).seq)
        except (WaylineError, ValueError, msgspec.DecodeError):
            return int(stored["seq"])

    def _unlike_rows(self, table: str, key: str, stored: Row | None, right: Row | None) -> Iterator[tuple[str, str]]:
        name = table if table == "tasks" else f"{table}[{key.partition('/')[2]}]"
        if stored is None or right is None:
            yield name, "the database lacks this row" if right else "the log gives no such row"
            return
        for column, ours, theirs in zip(audit.COLUMNS[table], stored, right, strict=True):
            if isinstance(ours, bytes) and isinstance(theirs, bytes):
                yield from self._unlike(f"{name}.{column}", ours, theirs)
            elif ours != theirs and not (isinstance(ours, float) and theirs and abs(ours - theirs) < _MICROSECOND):
                yield f"{name}.{column}", _both(ours, theirs)

    def _unlike(self, field: str, stored: bytes, right: bytes) -> Iterator[tuple[str, str]]:
        try:
            if (plain := self._cipher.unseal(stored)) != right:
                yield from list(_walk(field, decode(plain), decode(right))) or [(field, _both(plain, right))]
        except WrongKey:
            raise
        except (WaylineError, ValueError, msgspec.DecodeError, RecursionError):
            yield field, _both(stored, right)


def _walk(field: str, ours: Any, theirs: Any) -> Iterator[tuple[str, str]]:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in {**theirs, **ours}:
            yield from _walk(f"{field}.{shorten(key, 60)}", ours.get(key, _ABSENT), theirs.get(key, _ABSENT))
    elif ours != theirs:
        yield field, _both(ours, theirs)


def _both(ours: Any, theirs: Any) -> str:
    return f"the database has {_show(ours)}, the log gives {_show(theirs)}"


def _show(value: Any) -> str:
    if value is _ABSENT:
        return "nothing"
    return shorten(repr(value.decode(errors="replace") if isinstance(value, bytes) else value), 120)
