"""Passes one round's requests through the core, which says as it goes what rows it needs."""

import asyncio
from collections.abc import Sequence

from msgspec import Struct

from wayline.core.commands import Answer, Command, Env, Leased, Record, Settle, Submit, Wake
from wayline.core.entries import cell_key
from wayline.core.errors import Refused
from wayline.core.events import Event
from wayline.core.history import advance
from wayline.core.limits import MIB
from wayline.core.state import Head
from wayline.core.task import EVERY_STEP, Need, NotLoaded, Task
from wayline.db.changes import Changes
from wayline.db.cipher import Cipher

FORESEEABLE = (Submit, Leased, Wake, Answer)
"""The commands for which `likely_needs` is usually all."""
_ROUND_BYTES = 16 * MIB
_EXACT_READS = 4
"""After this many reads a round stops asking for single rows, so that a deep tree costs few statements."""


class Receipt(Struct, gc=False):
    task: Task
    """Whole only if the command made it."""
    event: Event | None
    """None if the command had had its effect already."""


class Request:
    """Commands that take effect together or not at all. Only commands that create tasks come in groups."""

    __slots__ = ("commands", "future", "outcome", "patient", "since", "strikes")

    def __init__(self, commands: Sequence[Command], patient: bool) -> None:
        loop = asyncio.get_running_loop()
        self.commands = commands
        self.patient = patient
        self.future: asyncio.Future[list[Receipt]] = loop.create_future()
        self.outcome: list[Receipt] | Exception | None = None
        self.since = loop.time()
        self.strikes = 0

    def finish(self, outcome: list[Receipt] | Exception) -> None:
        if self.future.done():
            return
        if isinstance(outcome, Exception):
            self.future.set_exception(outcome)
        else:
            self.future.set_result(outcome)


class Deciding:
    """Gives each request its outcome. One whose task is busy, or for which the round has no room, is left with none."""

    def __init__(
        self, requests: list[Request], tasks: dict[str, Task], busy: set[str], env: Env, cipher: Cipher
    ) -> None:
        for request in requests:
            request.outcome = None
        self.changes = Changes(cipher)
        self._waiting = [r for r in requests if not any(c.task in busy for c in r.commands)] if busy else requests
        self._tasks = tasks
        self._env = env
        self._cipher = cipher
        self._reads = 0

    def go_on(self) -> set[tuple[str, Need]]:
        """Decide what can be. Returns what must be loaded for the rest."""
        self._reads += 1
        requests, self._waiting = self._waiting, []
        needs: set[tuple[str, Need]] = set()
        for request in requests:
            if self.changes.bytes > _ROUND_BYTES:
                return set()
            try:
                request.outcome = self._advance(request.commands)
            except NotLoaded as missing:
                self._waiting.append(request)
                exact = self._reads < _EXACT_READS
                needs.update((request.commands[0].task, need if exact else _wider(need)) for need in missing.needs)
            except Refused as refusal:
                request.outcome = refusal
        return needs

    def _advance(self, commands: Sequence[Command]) -> list[Receipt]:
        made: dict[str, Task] = {}
        steps = []
        for command in commands:
            id = command.task
            task = self._tasks.get(id) or made.get(id) or made.setdefault(id, Task(Head(id)))
            steps.append((task, advance(task, command, self._env)))
        if made:
            self._tasks.update(made)
        receipts = []
        for task, step in steps:
            if step:
                self.changes.add(task, step[0], self._cipher.seal(step[1]))
            receipts.append(Receipt(task, step[0] if step else None))
        return receipts


def likely_needs(command: Command) -> list[Need]:
    if not isinstance(command, (Leased, Wake, Answer)):
        return []
    needs = [Need("step", command.step)]
    if isinstance(command, Leased) and command.parent:
        needs.append(Need("step", command.parent))
    if type(command) is Settle and (command.reads or command.writes):
        needs += (Need("entry", 0, *cell_key(name)) for name in {*command.reads, *(w.name for w in command.writes)})
    elif type(command) is Record and command.call:
        needs.append(Need("entry", 0, *command.call.key))
    return needs


def _wider(need: Need) -> Need:
    if need.kind == "entry":
        return Need("group", group=need.group)
    return EVERY_STEP if need.kind in ("step", "children") else need
