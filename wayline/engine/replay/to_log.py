"""`wayline replay --to-log`: writes every event to the log again, through the outbox like any other."""

from wayline.db import marks
from wayline.db.database import Database
from wayline.engine.drain import Drain
from wayline.engine.guard import Guard
from wayline.engine.reconcile import patiently
from wayline.engine.replay.report import Progress, Report, quietly
from wayline.eventlog.cluster import Cluster
from wayline.eventlog.writer import LogWriter
from wayline.settings import Settings


async def to_log(settings: Settings, progress: Progress = quietly) -> Report:
    """If it is stopped, any API or worker finishes the work."""
    db, cluster = Database(settings, size=2), Cluster(settings)
    writer = LogWriter(cluster)
    await db.open()
    try:
        total = (await patiently(db, cluster, rewrite=True)).rewritten
        drain = Drain(db, writer, Guard(db, cluster), notify=lambda *_: None)
        left = total
        while left:
            await drain.trouble.outlast(drain.round)
            async with db.session() as session:
                left = await marks.unwritten(session)
            progress("Writing the log", total - left, total)
        return Report(added=total)
    finally:
        await writer.close()
        await db.close()
