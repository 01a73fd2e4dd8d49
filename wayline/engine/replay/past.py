"""`wayline replay --task ID --until SEQ`: a task as it was, from the log alone."""

from wayline.core.errors import NotFound
from wayline.core.history import follow
from wayline.core.state import Head
from wayline.core.task import Task
from wayline.core.views import TaskView
from wayline.core.where import view
from wayline.db.database import cipher_for
from wayline.engine.replay.report import Progress, Report, quietly
from wayline.engine.replay.source import decode
from wayline.eventlog.cluster import Cluster
from wayline.eventlog.reader import reading
from wayline.settings import Settings


async def past(settings: Settings, id: str, until: int | None = None, progress: Progress = quietly) -> TaskView:
    """The task after event `until`, or after its last. Leases are not on the log, so a running step shows as queued."""
    cipher = cipher_for(settings)
    task, done = Task(Head(id)), 0
    async with reading(Cluster(settings)) as reader:
        spans = await reader.spans(of=id)
        async for batch in reader.batches(spans):
            for event, plain, _ in decode([e for e in batch.events if e.key == id.encode()], cipher, Report()):
                is_next = event.seq == task.head.seq + 1 or (event.status == "deleted" and event.seq > task.head.seq)
                if is_next and (until is None or event.seq <= until):
                    follow(task, event, plain)
            if task.head.seq == until:
                break
            done += batch.records
            progress("Reading the log", done, sum(map(len, spans.values())))
    seq = task.head.seq
    if not seq:
        raise NotFound(f"The log has no task {id!r}. Check the id with `wayline tasks`.")
    if until is not None and seq < until:
        raise NotFound(f"The log has task {id!r} only up to event {seq}. Give --until {seq} or less.")
    if task.head.status == "deleted":
        raise NotFound(f"Task {id!r} was deleted by event {seq}. Give --until {seq - 1} to see it before that.")
    shown = view(task, task.head.updated_at, {})
    # Which workers were alive then is not on the log.
    shown.where = shown.where.replace(": no live worker", "")
    return shown
