"""The two stores check each other: at start, after any doubt, and now and then.

Nothing is drained until the log has been checked. Nothing is claimed or settled on a database that may be an older
copy of itself. While Kafka is away, two kinds are trusted: the one that was checked, and one that has the witness
which this process wrote during that outage, when the log had stopped growing.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

from wayline.core.errors import Unavailable, WaylineError
from wayline.db import marks
from wayline.db.database import Contended, Database
from wayline.engine.loops import Trouble, repeat, stop
from wayline.engine.reconcile import Behind, only_copies, patiently
from wayline.eventlog.cluster import Cluster
from wayline.eventlog.records import Marks

_ROUTINE_SECONDS = 15.0
_RETRY_SECONDS = 0.5


class Guard:
    def __init__(self, db: Database, cluster: Cluster) -> None:
        self._db = db
        self._cluster = cluster
        # Clients of its own, so that what goes wrong during a check is no cause for another.
        self._probe = Cluster(cluster.settings)
        self._lock = asyncio.Lock()
        self._incarnation: str | None = None
        """The database that was last seen to hold all of the log."""
        self._witness: int | None = None
        self._topic_id: str | None = None
        self._trusted_at: int | None = None
        self._agreed_at: tuple[int, int] | None = None
        self._checked = -math.inf
        self._failure: Unavailable | None = None
        self._log_away = False
        """The last check failed, and not for anything in the database."""

    @property
    def may_settle(self) -> bool:
        return self._trusted_at == self._db.outages

    @property
    def may_drain(self) -> bool:
        return self._agreed_at == (self._db.outages, self._cluster.troubles)

    def twin(self, db: Database) -> "Guard":
        """For another event loop with its own connections: it trusts the same database, without asking Kafka."""
        twin = Guard(db, Cluster(self._cluster.settings))
        twin._incarnation, twin._trusted_at = self._incarnation, db.outages if self._incarnation else None
        return twin

    async def start(self) -> None:
        """A database that is behind does not stop the process, which goes on by itself after the replay."""
        with suppress(Behind):
            await self._check()

    async def run(self) -> None:
        await asyncio.gather(
            repeat(Trouble("Checking the stores"), self._patrol, 0.5),
            repeat(Trouble("Noting that Kafka is away"), self._leave_witness, 0.5),
        )

    async def before_settling(self) -> None:
        """Raises `Unavailable` if the database must not be written."""
        if self.may_settle:
            return
        outages = self._db.outages
        found = await self._read_incarnation()
        if not (self._failure and found == self._incarnation):
            try:
                await self._check()
                return
            except Unavailable:
                if not await self._is_known(found):
                    raise
        if self._incarnation:
            self._incarnation, self._trusted_at = found, outages

    async def before_draining(self) -> None:
        """Raises `Unavailable` if the log must not be written."""
        if not self.may_drain:
            await self._check()

    def confirm(self, incarnation: str) -> None:
        """Call it inside a transaction: a database can be replaced with no connection lost."""
        if incarnation != self._incarnation:
            self._db.outages += 1
            raise Contended("The database has been restarted or replaced, and is being checked. Try again.")

    async def bridge(self, marked: Marks, starts: Mapping[int, int], waiting: Callable[[], Awaitable[None]]) -> None:
        """Raises unless the log holds only stored events from the marks to `starts`, as after a drain that died.

        The caller keeps the drain's lock, by `waiting`. Were it let go first, the next drain would add copies of its
        own before this check had ended, and so would need a check too, for ever.
        """
        checking = asyncio.create_task(only_copies(self._db, self._probe, marked, starts))
        checking.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            while not (await asyncio.wait([checking], timeout=1))[0]:
                await waiting()
            if not checking.result():
                raise Contended("The log did not end where the database had noted, and is being checked. Try again.")
        except BaseException:
            self._cluster.troubles += 1
            await stop(checking)
            raise

    async def _patrol(self) -> None:
        if self.may_settle and await self._read_incarnation() != self._incarnation:
            self._db.outages += 1
        await self._check(routine=time.monotonic() - self._checked > _ROUTINE_SECONDS)

    async def _leave_witness(self) -> None:
        """Again and again: if Kafka is away from this process alone, others are still adding to the log."""
        if self._log_away and self._incarnation and self.may_settle:
            witness = await marks.leave_witness(self._db, self._incarnation)
            if self._log_away and self._incarnation:
                self._witness = witness or self._witness

    async def _is_known(self, found: str) -> bool:
        if found == self._incarnation:
            return True
        return self._log_away and self._witness is not None and await marks.has_witness(self._db, found, self._witness)

    async def _read_incarnation(self) -> str:
        try:
            async with self._db.session() as session:
                return await marks.incarnation(session)
        except WaylineError as error:
            self._trusted_at = None
            raise _passing(error) from None

    async def _check(self, *, routine: bool = False) -> None:
        async with self._lock:
            if self.may_drain and self.may_settle and not routine:
                return
            if self._failure and time.monotonic() - self._checked < _RETRY_SECONDS:
                raise self._failure.with_traceback(None)
            doubts = self._db.outages, self._cluster.troubles
            try:
                agreed = await patiently(self._db, self._probe)
            except WaylineError as error:
                self._failure, self._agreed_at = _passing(error), None
                self._log_away = self._db.outages == doubts[0] and not isinstance(error, Behind | Contended)
                if isinstance(error, Behind):
                    self._incarnation = self._trusted_at = self._witness = None
                raise self._failure from None
            finally:
                self._checked = time.monotonic()
            if self._topic_id not in (None, agreed.topic_id):
                self._cluster.renewals += 1
            self._incarnation, self._topic_id, self._failure = agreed.incarnation, agreed.topic_id, None
            self._trusted_at, self._agreed_at = doubts[0], doubts
            self._log_away, self._witness = False, None


def _passing(error: WaylineError) -> Unavailable:
    """Whatever is wrong can be put right while the process waits, so nothing that waits is given up."""
    return error if isinstance(error, Unavailable) else Unavailable(str(error))
