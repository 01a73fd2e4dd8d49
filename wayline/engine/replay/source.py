"""The log as replay reads it: decrypted and decoded, with whatever is no event reported."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from wayline.core.errors import WaylineError
from wayline.core.events import Event, NewerFormat, read_event
from wayline.db.cipher import Cipher, WrongKey
from wayline.db.database import Database
from wayline.db.history import Stored
from wayline.engine.replay.report import Difference, Progress, Report
from wayline.eventlog.cluster import Cluster
from wayline.eventlog.reader import LogReader, reading
from wayline.eventlog.records import Logged, Marks
from wayline.settings import Settings


class Read(NamedTuple):
    event: Event
    plain: bytes
    logged: Logged

    @property
    def stored(self) -> Stored:
        return self.event.task, self.event.seq, self.logged.body

    def rival(self) -> Difference:
        where = f"partition {self.logged.partition}, offset {self.logged.offset}"
        detail = f"the log has another event with this seq, at {where}"
        return Difference(self.event.task, f"events[{self.event.seq}]", detail)


class Stores(NamedTuple):
    db: Database
    cluster: Cluster
    reader: LogReader


@asynccontextmanager
async def opened(settings: Settings) -> AsyncIterator[Stores]:
    db, cluster = Database(settings, size=3), Cluster(settings)
    await db.open()
    try:
        async with reading(cluster) as reader:
            yield Stores(db, cluster, reader)
    finally:
        await db.close()


async def whole_log(stores: Stores, report: Report, progress: Progress, marks: Marks) -> AsyncIterator[list[Read]]:
    """The log up to where it ends now. `marks` follows the last record of each partition."""
    spans = await stores.reader.spans()
    done, total = 0, sum(map(len, spans.values()))
    async for batch in stores.reader.batches(spans):
        reads = decode(batch.events, stores.db.cipher, report)
        report.events += len(reads)
        yield reads
        marks.update(batch.marks)
        done += batch.records
        progress("Reading the log", done, total)


def decode(events: list[Logged], cipher: Cipher, report: Report) -> list[Read]:
    """A missing key or a newer format raises, as all that follows would be misread."""
    reads = []
    for logged in events:
        try:
            plain = cipher.unseal(logged.body)
            reads.append(Read(read_event(plain), plain, logged))
        except (WrongKey, NewerFormat):
            raise
        except WaylineError as error:
            report.note(Difference("", f"Partition {logged.partition}, offset {logged.offset}", str(error)))
    return reads
