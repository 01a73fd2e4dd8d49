"""`wayline replay --verify` and `--repair`. Neither holds a lock or a snapshot for long, so traffic can run."""

from wayline.core.values import digest
from wayline.db import audit, sealing
from wayline.db.database import Session
from wayline.engine.reconcile import patiently
from wayline.engine.replay.compare import Comparison
from wayline.engine.replay.report import Progress, Report, quietly
from wayline.engine.replay.source import opened, whole_log
from wayline.eventlog.records import Marks
from wayline.settings import Settings

_MENDING_TRIES = 5


async def verify(settings: Settings, progress: Progress = quietly, *, repair: bool = False) -> Report:
    """Compare every event and row with the log. The stores agree if the report is `ok`."""
    report = Report()
    marks: Marks = {}
    async with opened(settings) as stores, stores.db.session() as session:
        # 1. Note which events have left the outbox. The log must hold those; later ones are pending.
        await audit.begin(session)
        # 2. Note what the log holds.
        async for reads in whole_log(stores, report, progress, marks):
            digests = [digest(read.plain) for read in reads]
            for index in await audit.note(session, [read.stored for read in reads], digests):
                report.note(reads[index].rival())
        if repair:
            await sealing.join(stores.db)
        # 3. Fold each task's history, and compare the rows that it gives with those stored.
        total = await audit.count(session)
        async for due in audit.subjects(session):
            for comparison in await _compare(session, due):
                if comparison.mendable or comparison.lasting:
                    await _look_again(session, comparison.id, due[comparison.id], report, repair)
                report.pending += comparison.pending
            report.tasks += len(due)
            progress("Comparing tasks", report.tasks, total)
        if repair:
            await patiently(stores.db, stores.cluster, marks)
    return report


async def _compare(session: Session, due: dict[str, int]) -> list[Comparison]:
    rows, tops = await audit.snapshot(session, list(due))
    comparisons = {id: Comparison(id, rows[id], tops[id], seq, session.cipher) for id, seq in due.items()}
    async for version in audit.versions(session, list(due)):
        comparisons[version.task].take(version)
    for comparison in comparisons.values():
        comparison.finish()
    return list(comparisons.values())


async def _look_again(session: Session, id: str, due: int, report: Report, repair: bool) -> None:
    """A task that was deleted between the reads of its rows and of its events only seemed to differ."""
    for _ in range(_MENDING_TRIES):
        [found] = await _compare(session, {id: due})
        if not (repair and found.mendable):
            break
        if await audit.mend(session, id, found.rows.get(("tasks", id)), found.right_rows, found.right_events):
            for difference in found.mendable:
                difference.mended = True
            break
    for difference in (*found.lasting, *found.mendable):
        report.note(difference)
