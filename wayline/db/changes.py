"""Collects what a round of events did to its tasks, and writes all of it with one statement."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import count
from typing import Any

from wayline.core.claim import Trigger
from wayline.core.entries import Key
from wayline.core.events import Event
from wayline.core.task import Task
from wayline.db.arrays import Array, Blobs, Bools, Floats, Ints, Texts
from wayline.db.cipher import Cipher
from wayline.db.database import INCARNATION, Row, Session
from wayline.db.loading import Seen
from wayline.db.rows import entry_key, entry_row, step_key, step_row, task_row, under

_EVENT_TO_INPUT = 3
_TASK = (Texts, Texts, Texts, Ints, Floats, Floats, Texts, Texts, Blobs, Blobs)
_INSERT_TASKS = """
    INSERT INTO {schema}.tasks AS old (id, agent, status, seq, created_at, updated_at, trace_id, origin, data, result)
    SELECT a, b, c, d, to_timestamp(e), to_timestamp(f), g, h, i, convert_from(j, 'UTF8')
    FROM (SELECT ?) AS batch(a, b, c, d, e, f, g, h, i, j) WHERE @
"""
_UPDATE_TASKS = """
    ON CONFLICT (id) DO UPDATE SET agent = excluded.agent, status = excluded.status, seq = excluded.seq,
        created_at = excluded.created_at, updated_at = excluded.updated_at, trace_id = excluded.trace_id,
        origin = excluded.origin, data = excluded.data,
        result = CASE WHEN excluded.status = 'completed' THEN coalesce(excluded.result, old.result) END
"""
_STEP = (Texts, Texts, Texts, Bools, Texts, Floats, Floats, Ints, Ints, Ints, Texts, Blobs, Blobs, Ints)
_INSERT_STEPS = """
    INSERT INTO {schema}.steps AS old (
        key, agent, state, runnable, parent, ready_at, wake_at, run, version, deaths, traceparent, data, payload,
        opened_by
    ) SELECT a, b, c, d, e, to_timestamp(f), to_timestamp(g), h, i, j, k, l, m, n
    FROM (SELECT ?) AS batch(a, b, c, d, e, f, g, h, i, j, k, l, m, n) WHERE @
"""
# A lease is for one run of its step.
_UPDATE_STEPS = """
    ON CONFLICT (key) DO UPDATE SET state = excluded.state, runnable = excluded.runnable, ready_at = excluded.ready_at,
        agent = excluded.agent,
        wake_at = excluded.wake_at, run = excluded.run, deaths = excluded.deaths, data = excluded.data,
        lease = CASE WHEN old.run = excluded.run THEN old.lease END,
        worker = CASE WHEN old.run = excluded.run THEN old.worker END,
        leased_at = CASE WHEN old.run = excluded.run THEN old.leased_at END
"""
_CLEAR = "DELETE FROM {schema}.%s WHERE key = ANY(array(%s)) AND @"
# It takes the locks that the round went without, and they end with the statement.
_UNCHANGED = f"""
    SELECT cardinality($1) = (
        SELECT count(*) FROM (
            SELECT FROM {{schema}}.tasks WHERE id = ANY($1) AND xmin::text = ANY($2) FOR NO KEY UPDATE SKIP LOCKED
        ) held
    ) AND {INCARNATION} = $3::text AND (SELECT secret FROM {{schema}}.meta) IS NOT DISTINCT FROM $4::bytea AS ok
"""
# Arrays are unnested in the select list, as in FROM each would be copied into a store of its own first.
# Each part is its SQL and the types of its columns. `?` stands for them unnested, `#` for the next one, and `@` for
# whether the write may happen.
_PARTS: dict[str, tuple[str, Sequence[type[Array]]]] = {
    "new_tasks": (_INSERT_TASKS, _TASK),
    "old_tasks": (_INSERT_TASKS + _UPDATE_TASKS, _TASK),
    "new_steps": (_INSERT_STEPS, _STEP),
    "old_steps": (_INSERT_STEPS + _UPDATE_STEPS, _STEP),
    "closed": ("DELETE FROM {schema}.steps WHERE key = ANY(#) AND @", (Texts,)),
    "put": (
        "INSERT INTO {schema}.entries SELECT ? WHERE @ ON CONFLICT (key) DO UPDATE SET data = excluded.data",
        (Texts, Blobs),
    ),
    "removed": ("DELETE FROM {schema}.entries WHERE key = ANY(#) AND @", (Texts,)),
    "no_steps": (_CLEAR % ("steps", under("steps", "#", "key")), (Texts,)),
    "no_entries": (_CLEAR % ("entries", under("entries", "#", "key")), (Texts,)),
    "no_trials": (_CLEAR % ("trials", under("trials", "#", "key")), (Texts,)),
    "happened": ("INSERT INTO {schema}.events SELECT ? WHERE @", (Texts, Ints, Blobs)),
    # The row's id is drawn while its tasks are locked, so the order of ids is the order of each task's events.
    "pending": (
        "INSERT INTO {schema}.outbox (tasks, seqs, bytes) SELECT #, #, (SELECT sum(size) FROM unnest(#) size) WHERE @",
        (Texts, Ints, Ints),
    ),
}


class Changes:
    def __init__(self, cipher: Cipher) -> None:
        self.bytes = 0
        self.events: list[Event] = []
        self.triggers: list[Trigger] = []
        """One for each step that the write has made ready."""
        self._cipher = cipher
        self._bodies: list[bytes] = []
        self._tasks: dict[str, Task] = {}

    def add(self, task: Task, event: Event, stored: bytes) -> None:
        """Note an event that has been applied to `task`. `stored` is its body as it is kept, sealed if need be."""
        self._tasks[event.task] = task
        self.events.append(event)
        self._bodies.append(stored)
        self.bytes += len(stored)

    async def write(self, session: Session, *, to_outbox: bool = True, seen: Seen | None = None) -> bool:
        """Write the rows as they are now. With `seen`, write nothing and return False unless all is still as seen."""
        parts: dict[str, list[Row]] = {name: [] for name in _PARTS}
        self.triggers = list(self._collect_steps(parts))
        self._collect_entries(parts)
        new = {event.task for event in self.events if event.seq == 1}
        for id, task in self._tasks.items():
            parts["new_tasks" if id in new else "old_tasks"].append(task_row(task, self._cipher))
            if task.head.status == "deleted":
                parts["no_steps"].append((id,))
                parts["no_entries"].append((id,))
                parts["no_trials"].append((id,))
        parts["happened"] = [(e.task, e.seq, body) for e, body in zip(self.events, self._bodies, strict=True)]
        if to_outbox:
            parts["pending"] = [(task, seq, len(body)) for task, seq, body in parts["happened"]]
        names = tuple(name for name, rows in parts.items() if rows)
        if not names:
            return True
        params: list[Any] = []
        if seen:
            old = {id: writer for id, writer in seen.writers.items() if id in self._tasks}
            params += Texts(old), Texts(old.values()), seen.incarnation, seen.stamp
        for name in names:
            params += (
                kind(column) for kind, column in zip(_PARTS[name][1], zip(*parts[name], strict=True), strict=True)
            )
        [(written,)] = await session.fetch(_statement(names, bool(seen)), *params)
        return bool(written)

    def _collect_steps(self, parts: dict[str, list[Row]]) -> Iterator[Trigger]:
        # For each step that is still open: the seq and the size of the event that opened it, if one of these did.
        openings: dict[tuple[str, int], tuple[int, int] | None] = {}
        for event, body in zip(self.events, self._bodies, strict=True):
            for number in event.closed:
                if not openings.pop((event.task, number), None):
                    parts["closed"].append((step_key(event.task, number),))
            for step in event.opened:
                openings[event.task, step.number] = event.seq, len(body)
            for step in event.changed:
                openings.setdefault((event.task, step.number), None)
        for (id, number), opening in openings.items():
            task = self._tasks[id]
            if current := task.steps.get(number):
                size = current.payload.size if opening and current.payload else 0
                # An input is stored once, in its event, unless a claim would then read much more than the input.
                seq = opening[0] if opening and current.agent and opening[1] < _EVENT_TO_INPUT * size else None
                row = step_row(task.head, current, self._cipher, with_payload=bool(opening) and not seq)
                parts["new_steps" if opening else "old_steps"].append((*row, seq))
                if current.runnable and number not in task.leases:
                    yield Trigger(id, number, current.agent, size)

    def _collect_entries(self, parts: dict[str, list[Row]]) -> None:
        touched: set[tuple[str, Key]] = set()
        for event in self.events:
            if event.entries or event.removed:
                touched.update((event.task, key) for key in (*event.removed, *(entry.key for entry in event.entries)))
        for id, key in touched:
            if entry := self._tasks[id].entries.get(key[0], {}).get(key[1]):
                parts["put"].append(entry_row(id, entry, self._cipher))
            else:
                parts["removed"].append((entry_key(id, key, self._cipher),))


@lru_cache(maxsize=2048)
def _statement(names: tuple[str, ...], checked: bool) -> str:
    """Only the parts that have rows, since each costs Postgres time to start even when it has none."""
    numbers = count(5 if checked else 1)
    clauses = [f"unchanged AS ({_UNCHANGED})"] if checked else []
    allowed = "(SELECT ok FROM unchanged)" if checked else "true"
    for name in names:
        sql, columns = _PARTS[name]
        sql = sql.replace("?", ", ".join(["unnest(#)"] * len(columns))).replace("@", allowed)
        clauses.append(f"{name} AS ({re.sub('#', lambda _: f'${next(numbers)}', sql)})")
    return f"WITH {', '.join(clauses)} SELECT {allowed}"
