"""`wayline prune`: deletes old finished tasks, each with an event that replay honours."""

import asyncio
from collections.abc import Callable, Sequence

from wayline.core.commands import Delete
from wayline.core.errors import Refused
from wayline.db.pruning import unchanged_for
from wayline.engine.engine import Engine
from wayline.settings import Settings

FINISHED = ("completed", "cancelled", "failed")


async def prune(
    settings: Settings,
    seconds: float,
    statuses: Sequence[str] = FINISHED,
    *,
    dry_run: bool = False,
    advance: Callable[[int], object] = lambda count: None,
) -> int:
    """Delete the tasks in `statuses` that have not changed for `seconds`. Returns how many."""
    total = 0
    async with Engine(settings).running() as engine:
        async for ids in unchanged_for(engine.db, seconds, statuses):
            count = len(ids) if dry_run else sum(await asyncio.gather(*(_delete(engine, id) for id in ids)))
            total += count
            advance(count)
    return total


async def _delete(engine: Engine, id: str) -> bool:
    try:
        return (await engine.execute(Delete(task=id, by="prune"))).event is not None
    except Refused:
        # It has been retried or deleted since it was found.
        return False
