"""The core's structs as rows, and back."""

from collections.abc import Callable

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from wayline.core.apply import with_input
from wayline.core.entries import Entry, Key
from wayline.core.state import Head, Lease, Payload, Step
from wayline.core.task import Task
from wayline.core.values import NOTHING, encode
from wayline.db.cipher import Cipher
from wayline.db.database import Row


class _Opening(Struct, gc=False):
    """The parts of an event that hold the payloads of its steps."""

    opened: list[Step] = []
    value: Raw = NOTHING


_opening = msgspec.json.Decoder(_Opening).decode
_head = msgspec.json.Decoder(Head).decode
_step = msgspec.json.Decoder(Step).decode
_payload = msgspec.json.Decoder(Payload).decode
_entry: Callable[[bytes], Entry] = msgspec.json.Decoder(Entry).decode

LEASE_COLUMNS = "lease, worker, date_part('epoch', leased_at)"
PAYLOAD = """coalesce(payload, (
    SELECT body FROM {schema}.events WHERE task = split_part(key, '/', 1) AND seq = opened_by
))"""
"""SQL for what `read_payload` takes: a step's payload, or the event that holds it."""


def step_key(task: str, number: int) -> str:
    return f"{task}/{number}"


def split_step_key(key: str) -> tuple[str, int]:
    task, _, number = key.partition("/")
    return task, int(number)


def entry_key(task: str, key: Key, cipher: Cipher) -> str:
    whole = f"{task}/{key[0]}/{key[1]}"
    return f"{task}/{key[0]}/{cipher.blind(whole)}" if cipher.secret else whole


def under(table: str, prefixes: str, columns: str = "*", tail: str = "") -> str:
    """SQL for the rows whose key starts with one of `prefixes` and a slash: one range of the index for each."""
    return (
        f"SELECT found.* FROM unnest({prefixes}) prefix, LATERAL (SELECT {columns} FROM {{schema}}.{table} "
        f"WHERE key > prefix || '/' AND key < prefix || '0' {tail} OFFSET 0) found"
    )


def task_row(task: Task, cipher: Cipher) -> Row:
    head = task.head
    return (
        head.id,
        head.agent,
        head.status,
        head.seq,
        head.created_at,
        head.updated_at,
        head.traceparent[3:35] or None,
        head.origin.task if head.origin else None,
        cipher.seal(encode(head)),
        cipher.seal(bytes(task.result)) if task.result else None,
    )


def step_row(head: Head, step: Step, cipher: Cipher, *, with_payload: bool) -> Row:
    """Every column before `opened_by`."""
    return (
        step_key(head.id, step.number),
        step.agent,
        step.state,
        step.runnable,
        step_key(head.id, step.parent) if step.parent else None,
        step.ready_at,
        None if step.held else step.wake_at,
        step.run,
        step.version,
        step.deaths,
        head.traceparent or None,
        cipher.seal(encode(replace(step, payload=None))),
        cipher.seal(encode(step.payload)) if with_payload else None,
    )


def entry_row(task: str, entry: Entry, cipher: Cipher) -> Row:
    return entry_key(task, entry.key, cipher), cipher.seal(encode(entry))


def read_task(data: bytes, result: bytes | None, cipher: Cipher) -> Task:
    task = Task(_head(cipher.unseal(data)), whole=False)
    task.result = Raw(cipher.unseal(result)) if result else NOTHING
    return task


def read_step(data: bytes, payload: bytes | None, cipher: Cipher) -> Step:
    step = _step(cipher.unseal(data))
    return replace(step, payload=read_payload(step.number, payload, cipher)) if payload else step


def is_event(plain: bytes) -> bool:
    return plain.startswith(b'{"v":')


def read_payload(number: int, stored: bytes, cipher: Cipher) -> Payload | None:
    if not is_event(plain := cipher.unseal(stored)):
        return _payload(plain)
    event = _opening(plain)
    for step in event.opened:
        if step.number == number:
            return with_input(step, event.value).payload
    return None


def read_entry(data: bytes, cipher: Cipher) -> Entry:
    return _entry(cipher.unseal(data))


def take_step(task: Task, row: Row, cipher: Cipher) -> None:
    """Add (key, data, payload, lease...) to a task, leaving alone whatever has changed in memory since."""
    stored = read_step(row[1], row[2], cipher)
    step = task.steps.get(stored.number, stored)
    if step is not None:
        task.put_step(step if step.payload or not stored.payload else replace(step, payload=stored.payload))
        if row[3] is not None and step.run == stored.run:
            task.leases[step.number] = Lease(row[3], row[4], row[5])


def take_entry(task: Task, data: bytes, cipher: Cipher) -> None:
    entry = read_entry(data, cipher)
    group, name = entry.key
    task.entries.setdefault(group, {}).setdefault(name, entry)
