"""The blackboard's rules: which reads are stale, which writes clash, and what a write leaves behind."""

from collections.abc import Iterator, Mapping
from itertools import chain
from math import isfinite
from zlib import crc32

from msgspec import Raw
from msgspec.structs import replace

from wayline.core.commands import Settle, Write
from wayline.core.draft import Draft
from wayline.core.entries import Cell, Entry, Item, Writer, cell_key, item_key, item_name
from wayline.core.errors import Conflict, Invalid, TooLarge, WaylineError, shorten
from wayline.core.limits import MIB, VALUE_BYTES
from wayline.core.state import Path, Step
from wayline.core.task import Task
from wayline.core.values import decode, encode

Board = Mapping[str, tuple[int, Raw]]
"""A blackboard as a step sees it: each key's version and value."""


class WriteConflict(Conflict):
    """A step overwrote a parallel branch's write without having read it."""


class Rows(Board):
    """A blackboard over its rows. A list is put together only if it is read, and then once."""

    def __init__(self, rows: Mapping[str, Entry | None]) -> None:
        self._rows = rows
        self._read: dict[str, tuple[int, Raw]] = {}

    def __getitem__(self, name: str) -> tuple[int, Raw]:
        if name not in self._read:
            key = cell_key(name)[1]
            if not isinstance(cell := self._rows.get(key), Cell):
                raise KeyError(name)
            self._read[name] = _whole(key, cell, self._rows)
        return self._read[name]

    def __iter__(self) -> Iterator[str]:
        return iter(assemble(self._rows))

    def __len__(self) -> int:
        return sum(isinstance(row, Cell) for row in self._rows.values())


def assemble(rows: Mapping[str, Entry | None]) -> dict[str, tuple[int, Raw]]:
    """All of a blackboard, in the order of its names."""
    cells = sorted((row.name, key, row) for key, row in rows.items() if isinstance(row, Cell))
    return {name: _whole(key, cell, rows) for name, key, cell in cells}


def _whole(key: str, cell: Cell, rows: Mapping[str, Entry | None]) -> tuple[int, Raw]:
    if not cell.items:
        return cell.version, cell.value
    base = bytes(cell.value)[1:-1]
    appended = [item.value for index in range(cell.items) if (item := rows.get(item_name(key, index)))]
    if len(appended) < cell.items:
        raise WaylineError(f"The database has lost a part of state[{_quoted(cell)}]. Run `wayline replay --repair`.")
    return cell.version, Raw(b"[%b]" % b",".join([base, *appended] if base else appended))


def stale_key(task: Task, settle: Settle) -> str | None:
    """The first key that has changed since the step read it."""
    task.require_entries(map(cell_key, chain(settle.reads, {write.name for write in settle.writes})))
    for name, version in settle.reads.items():
        cell = task.entry(cell_key(name))
        if (cell.version if isinstance(cell, Cell) else 0) != version:
            return name
    return None


def write(draft: Draft, step: Step, settle: Settle) -> None:
    writer = Writer(step.number, step.agent, step.path)
    size, content = draft.books.state_bytes, draft.books.state_hash
    for change in settle.writes:
        found = draft.entry(cell_key(change.name))
        old = found if isinstance(found, Cell) else Cell(change.name, 0)
        if change.op == "set":
            if change.name not in settle.reads:
                _refuse_overwrite(old, writer)
            for index in range(old.items):
                draft.remove(item_key(old.name, index))
            new = _holding(old.name, change.value, (writer,))
        elif change.op == "add":
            new = _holding(old.name, _sum(old, change), _writers(old, writer))
        else:
            if old.value and memoryview(old.value)[0] != ord("["):
                raise Invalid(f"state.append({_quoted(old)}) needs a list, and the key holds none. Use another key.")
            draft.put(Item(old.name, old.items, change.value))
            base = old if old.value else _holding(old.name, Raw(b"[]"), ())
            grown = base.size + len(change.value) + 1
            hashed = crc32(change.value, base.hash)
            new = replace(base, items=old.items + 1, size=grown, hash=hashed, writers=_writers(old, writer))
        draft.put(replace(new, version=draft.event.seq))
        size += new.size - old.size
        content ^= new.hash ^ old.hash
    if size > VALUE_BYTES:
        raise TooLarge(
            f"The blackboard would be {size:,} bytes, over the limit of {VALUE_BYTES // MIB} MiB. "
            "Put large data in a Blob."
        )
    draft.book(state_bytes=size, state_hash=content)


def _holding(name: str, value: Raw, writers: tuple[Writer, ...]) -> Cell:
    key = encode(name)
    return Cell(name, 0, value, 0, len(key) + len(value), crc32(value, crc32(key)), writers)


def _sum(old: Cell, change: Write) -> Raw:
    before = decode(old.value) if old.value else 0
    if type(before) not in (int, float):
        raise Invalid(f"state.add({_quoted(old)}) needs a number, and the key holds none. Use another key.")
    try:
        total = before + decode(change.value)
        if isinstance(total, int) or isfinite(total):
            return Raw(encode(total))
    except (OverflowError, ValueError):
        pass
    raise Invalid(f"state.add({_quoted(old)}) gives a number too large for JSON. Add a smaller one.")


def _refuse_overwrite(cell: Cell, writer: Writer) -> None:
    for other in cell.writers:
        if _fork_depth(other.path, writer.path) is not None:
            raise WriteConflict(
                f"{writer.agent} (step {writer.step}) set state[{_quoted(cell)}] without reading it, over the write "
                f"of {other.agent} (step {other.step}) in a parallel branch. "
                "Read the key first, use append or add, or give each branch its own key."
            )


def _writers(cell: Cell, writer: Writer) -> tuple[Writer, ...]:
    """Two writers stand for all: whoever is parallel to any is parallel to the last, or to the one farthest from it."""
    parallel = [(depth, other) for other in cell.writers if (depth := _fork_depth(other.path, writer.path)) is not None]
    return (writer, min(parallel, key=lambda pair: pair[0])[1]) if parallel else (writer,)


def _fork_depth(one: Path, other: Path) -> int | None:
    """How deep the gather is whose different branches the two paths are in. None if one came after the other."""
    for depth, (mine, theirs) in enumerate(zip(one, other, strict=False)):
        if mine != theirs:
            return depth if mine[0] == theirs[0] else None
    return None


def _quoted(cell: Cell) -> str:
    return repr(shorten(cell.name, 80))
