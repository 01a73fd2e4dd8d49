"""A task in memory: whole, or just the rows that the commands at hand need."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Raw, Struct

from wayline.core.entries import Entry, Key
from wayline.core.state import Head, Lease, Payload, Step
from wayline.core.values import NOTHING


class Need(Struct, frozen=True, gc=False):
    """A part of a task: a step, its payload, the steps below a join, every step, one entry or a group of them."""

    kind: Literal["step", "payload", "children", "steps", "entry", "group"]
    number: int = 0
    group: str = ""
    name: str = ""


EVERY_STEP = Need("steps")


class NotLoaded(Exception):
    """Load these parts and decide again."""

    def __init__(self, *needs: Need) -> None:
        self.needs = needs


class Task:
    """`steps` and `entries` hold None for a row that is known to be absent, unless the task is whole."""

    __slots__ = ("below", "entries", "head", "leases", "loaded", "result", "steps", "whole")

    def __init__(self, head: Head, *, whole: bool = True) -> None:
        self.head = head
        self.whole = whole
        self.result: Raw = NOTHING
        self.steps: dict[int, Step | None] = {}
        self.below: dict[int, set[int]] = {}
        self.entries: dict[str, dict[str, Entry | None]] = {}
        self.leases: dict[int, Lease] = {}
        self.loaded: set[Need] = set()

    def step(self, number: int) -> Step | None:
        if number not in self.steps and not self.whole and EVERY_STEP not in self.loaded:
            raise NotLoaded(Need("step", number))
        return self.steps.get(number)

    def payload(self, step: Step) -> Payload:
        payload = step.payload or (self.steps.get(step.number) or step).payload
        if payload is None:
            raise NotLoaded(Need("payload", step.number))
        return payload

    def children(self, join: int) -> Iterable[int]:
        if EVERY_STEP not in self.loaded:
            self._require(Need("children", join))
        return self.below.get(join, ())

    def open_steps(self) -> list[Step]:
        self._require(EVERY_STEP)
        return [step for step in self.steps.values() if step]

    def entry(self, key: Key) -> Entry | None:
        self.require_entries((key,))
        return self.entries.get(key[0], {}).get(key[1])

    def require_entries(self, keys: Iterable[Key]) -> None:
        """Ask for many entries at once, so that they cost one read."""
        if self.whole:
            return
        needs = [
            Need("entry", group=group, name=name)
            for group, name in keys
            if name not in self.entries.get(group, ()) and Need("group", group=group) not in self.loaded
        ]
        if needs:
            raise NotLoaded(*needs)

    def require_groups(self, groups: Iterable[str]) -> None:
        if not self.whole and (needs := {Need("group", group=group) for group in groups} - self.loaded):
            raise NotLoaded(*needs)

    def group(self, group: str) -> list[Entry]:
        self._require(Need("group", group=group))
        return [entry for entry in self.entries.get(group, {}).values() if entry]

    def put_step(self, step: Step) -> None:
        self.steps[step.number] = step
        if step.parent:
            self.below.setdefault(step.parent, set()).add(step.number)

    def drop_step(self, number: int) -> None:
        step = self.steps.pop(number, None)
        if step and step.parent in self.below:
            self.below[step.parent].discard(number)
        self.below.pop(number, None)
        self.leases.pop(number, None)
        if not self.whole:
            self.steps[number] = None

    def put_entry(self, key: Key, entry: Entry | None) -> None:
        rows = self.entries.setdefault(key[0], {})
        if entry or not self.whole:
            rows[key[1]] = entry
        else:
            rows.pop(key[1], None)

    def _require(self, need: Need) -> None:
        if not self.whole and need not in self.loaded:
            raise NotLoaded(need)
