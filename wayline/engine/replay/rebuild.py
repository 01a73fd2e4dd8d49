"""`wayline replay`: adds to the database what it lacks of the log. Each batch commits, so it can stop anywhere."""

import asyncio

import msgspec

from wayline.core.errors import WaylineError
from wayline.core.events import BrokenHistory
from wayline.core.history import follow
from wayline.core.state import Head
from wayline.core.task import Task
from wayline.db import history, outbox
from wayline.db.changes import Changes
from wayline.db.database import Contended, Database, Session
from wayline.db.loading import lock_tasks
from wayline.engine.reconcile import patiently
from wayline.engine.replay.report import Difference, Progress, Report, quietly
from wayline.engine.replay.source import Read, opened, whole_log
from wayline.eventlog.records import Marks
from wayline.settings import Settings

_TRIES = 30

Gaps = dict[str, tuple[int, int]]
"""For each task with events that came too early: the seq that it has reached, and the highest seen."""


async def replay(settings: Settings, progress: Progress = quietly) -> Report:
    async with opened(settings) as stores:
        marks: Marks = {}
        added = 0
        while True:
            report = Report()
            gaps: Gaps = {}
            # The next batch is read while Postgres writes this one.
            adding = asyncio.create_task(asyncio.sleep(0))
            try:
                async for reads in whole_log(stores, report, progress, marks):
                    await adding
                    adding = asyncio.create_task(_add(stores.db, reads, report, gaps))
            finally:
                await adding
            added += report.added
            # What came too early was not kept, so if its gap has been filled since, the log is read again.
            if not gaps or not report.added:
                break
        report.added = added
        for id, (reached, highest) in gaps.items():
            detail = f"the log lacks it but goes on to event {highest}, so the task stays at event {reached}"
            report.note(Difference(id, f"events[{reached + 1}]", detail))
        # With a task's history in doubt the marks stay, so that nothing is written until somebody has looked.
        if report.found == sum(not difference.task for difference in report.differences):
            await patiently(stores.db, stores.cluster, marks)
        return report


async def _add(db: Database, reads: list[Read], report: Report, gaps: Gaps) -> None:
    for attempt in range(_TRIES):
        try:
            async with db.session("BEGIN") as session:
                tasks, early, added, differences = await _apply(session, reads)
            break
        except Contended as error:
            cause = str(error).removesuffix(" Try again.")
            await asyncio.sleep(0.01 * attempt)
        except msgspec.DecodeError as error:
            raise WaylineError(f"A task's row cannot be read: {error}. Run `wayline replay --repair`.") from None
    else:
        raise WaylineError(f"{cause} Try again; if rows were changed by hand, run `wayline replay --repair`.")
    report.added += added
    for difference in differences:
        report.note(difference)
    for id in early.keys() | (gaps.keys() & tasks.keys()):
        reached, highest = tasks[id].head.seq, max(early.get(id, 0), gaps.pop(id, (0, 0))[1])
        if reached < highest:
            gaps[id] = reached, highest


async def _apply(session: Session, reads: list[Read]) -> tuple[dict[str, Task], dict[str, int], int, list[Difference]]:
    # 1. Lock the tasks. Applying an event is a patch, so their own rows are all that is needed.
    locked = await lock_tasks(session, {read.event.task for read in reads})
    if locked.busy:
        raise Contended(f"Task {min(locked.busy)!r} is locked by another process. Try again.")
    # 2. Apply each event that is its task's next.
    tasks, changes = locked.tasks, Changes(session.cipher)
    early: dict[str, int] = {}
    copies, differences = [], []
    for read in reads:
        event = read.event
        task = tasks.get(event.task) or tasks.setdefault(event.task, Task(Head(event.task), whole=False))
        if event.seq <= task.head.seq:
            copies.append(read)
        elif event.seq > task.head.seq + 1 and event.status != "deleted":
            early[event.task] = max(event.seq, early.get(event.task, 0))
        else:
            try:
                follow(task, event, read.plain)
                changes.add(task, event, read.logged.body)
            except BrokenHistory as error:
                differences.append(Difference(event.task, f"events[{event.seq}]", str(error)))
    # 3. Write them. They came from the log, so they do not go to the outbox.
    await changes.write(session, to_outbox=False)
    if deleted := [event.task for event in changes.events if event.status == "deleted"]:
        await outbox.forget(session, deleted)
    # 4. The rest must be copies of what is stored.
    for index, absent in await history.unlike(session, [read.stored for read in copies]):
        difference = copies[index].rival()
        if absent:
            difference.detail = "the database lacks it, though the task has gone past it"
        differences.append(difference)
    return tasks, early, len(changes.events), differences
