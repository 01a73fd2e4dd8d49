"""Holds the log against the database's marks, and has it written again if it has lost events."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from wayline.core.errors import Unavailable, WaylineError
from wayline.core.events import NewerFormat, read_label
from wayline.db import fleet, history, marks, outbox
from wayline.db.cipher import WrongKey
from wayline.db.database import Contended, Database
from wayline.eventlog import topics
from wayline.eventlog.cluster import Cluster
from wayline.eventlog.reader import SIP, LogReader, Spans, reading
from wayline.eventlog.records import Logged, Marks
from wayline.eventlog.shape import describe

_log = logging.getLogger("wayline")
_TAIL = 100
"""More records than the largest event has parts."""


class Behind(Unavailable):
    """The log has events that the database lacks. Writing now would give their tasks a second history."""


class Agreed(NamedTuple):
    incarnation: str
    topic_id: str
    rewritten: int
    """How many events were put back in the outbox."""


async def reconcile(db: Database, cluster: Cluster, known: Marks | None = None, *, rewrite: bool = False) -> Agreed:
    """The caller may vouch that the database holds the log up to `known`. Raises `Contended` if overtaken."""
    # 1. Read the marks before the log: other processes may be draining, and the log is never behind a mark.
    async with db.session() as session:
        await marks.incarnation(session)
        noted = await marks.noted(session)
    # 2. Check the topic itself.
    shape = await asyncio.to_thread(describe, cluster)
    if shape is None:
        return await _recreate(db, cluster, noted)
    if noted.topic_id == shape.id and noted.partitions != shape.partitions:
        raise WaylineError(
            f"Topic {cluster.log} had {noted.partitions} partitions and now has {shape.partitions}, which would put "
            "a task's events out of order. Run `wayline replay --verify`, then delete the topic: it is created "
            "anew with WAYLINE_PARTITIONS partitions, and filled from the database."
        )
    # A missing topic of dead letters would stop the drain at the first failed task.
    others = [topic for topic in topics.needed(cluster) if topic.name != cluster.log]
    await asyncio.to_thread(topics.ensure, cluster, others)
    async with reading(cluster, SIP) as reader:
        # 3. The log is intact if each marked record is still there. An offset alone could have been used again.
        spans = await reader.spans()
        intact = noted.topic_id in (None, shape.id) and await _holds(reader, spans, noted.marks)
        # 4. Whatever follows the marks must be in the database.
        reached = dict(noted.marks) if intact else {}
        reached.update({p: mark for p, mark in (known or {}).items() if p not in reached or mark > reached[p]})
        rest = {p: range(max(s.start, reached[p][0] + 1), s.stop) if p in reached else s for p, s in spans.items()}
        if any(len(span) > 10 * _TAIL for span in rest.values()):
            # While a replay is under way, this spares reading all that it has added so far.
            await _require_stored(db, reader, {partition: span[-_TAIL:] for partition, span in rest.items()})
        reached.update(await _require_stored(db, reader, rest))
    # 5. Note that, and put every event back in the outbox if the log has lost some.
    rewrite = rewrite or not intact
    if not rewrite and (noted.topic_id, noted.marks) == (shape.id, reached):
        return Agreed(noted.incarnation, shape.id, 0)
    if rewrite:
        await _ensure_topics(db, cluster)
    async with db.session(outbox.BEGIN_DRAIN) as session:
        now = await marks.noted(session)
        if now.incarnation != noted.incarnation or now.topic_id not in (noted.topic_id, shape.id):
            raise _overtaken()
        if not intact and now != noted:
            raise _overtaken()
        rewritten = await marks.start_over(session) if rewrite else 0
        await marks.advance(session, *shape, reached)
    if not intact:
        _warn(cluster, rewritten)
    return Agreed(noted.incarnation, shape.id, rewritten)


async def only_copies(db: Database, cluster: Cluster, marked: Marks, starts: Mapping[int, int]) -> bool:
    """Whether these partitions still hold their marks, and from there to `starts` only events of the database."""
    marked = {partition: mark for partition, mark in marked.items() if partition in starts}
    if any(starts[partition] <= offset for partition, (offset, _) in marked.items()):
        return False
    try:
        async with reading(cluster, SIP) as reader:
            spans = await reader.spans()
            if not await _holds(reader, spans, marked):
                return False
            between = {p: range(marked[p][0] + 1 if p in marked else spans[p].start, starts[p]) for p in starts}
            await _require_stored(db, reader, between)
    except Behind:
        return False
    return True


async def _recreate(db: Database, cluster: Cluster, noted: marks.Noted) -> Agreed:
    """Under the drain's lock, so that no write that is under way can be the first to reach the new topic."""
    if noted.topic_id is None and not noted.marks:
        raise Unavailable(f"Kafka has no topic {cluster.log}. Run `wayline migrate`.")
    async with db.session(outbox.BEGIN_DRAIN) as session:
        if await marks.noted(session) != noted:
            raise _overtaken()
        await marks.allow_a_pause(session)
        await _ensure_topics(db, cluster)
        shape = await asyncio.to_thread(describe, cluster)
        if shape is None or shape.id == noted.topic_id:
            # A broker that had just started did not know the topic yet.
            raise _overtaken()
        rewritten = await marks.start_over(session)
        await marks.advance(session, *shape, {})
    _warn(cluster, rewritten)
    return Agreed(noted.incarnation, shape.id, rewritten)


async def _ensure_topics(db: Database, cluster: Cluster) -> None:
    agents = {spec.name for spec in await fleet.specs(db)}
    await asyncio.to_thread(topics.ensure, cluster, topics.needed(cluster, agents))


async def _holds(reader: LogReader, spans: Spans, marked: Marks) -> bool:
    if not all(offset in spans.get(partition, ()) for partition, (offset, _) in marked.items()):
        return False
    found: Marks = {}
    async for batch in reader.batches({p: range(offset, offset + 1) for p, (offset, _) in marked.items()}):
        found.update(batch.marks)
    return found == marked


async def _require_stored(db: Database, reader: LogReader, spans: Spans) -> Marks:
    reached: Marks = {}
    async for batch in reader.batches(spans):
        events = [stored for logged in batch.events if (stored := _addressed(db, logged))]
        async with db.session() as session:
            unlike = await history.unlike(session, events)
        for index, _ in unlike[:1]:
            task, seq, _ = events[index]
            raise Behind(
                f"The log has events that the database lacks, such as event {seq} of task {task!r}, "
                "so nothing is written. Run `wayline replay`."
            )
        reached.update(batch.marks)
    return reached


def _addressed(db: Database, logged: Logged) -> history.Stored | None:
    """None for a record that is no event: replay reports those, and they stop nothing."""
    try:
        label = read_label(db.cipher.unseal(logged.body))
    except (WrongKey, NewerFormat):
        raise
    except WaylineError:
        return None
    return label.task, label.seq, logged.body


async def patiently(db: Database, cluster: Cluster, known: Marks | None = None, *, rewrite: bool = False) -> Agreed:
    """Reconcile, trying again while other processes are in the way: each may wait its turn on a stalled drain."""
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        with suppress(Contended):
            return await reconcile(db, cluster, known, rewrite=rewrite)
        await asyncio.sleep(0.05)
    return await reconcile(db, cluster, known, rewrite=rewrite)


def _overtaken() -> Contended:
    return Contended("The stores changed while they were being checked. Try again.")


def _warn(cluster: Cluster, rewritten: int) -> None:
    _log.warning("Topic %s has lost events. All %d are being written again from the database.", cluster.log, rewritten)
