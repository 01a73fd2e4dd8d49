"""Connections to Postgres, with every transaction bounded in time and every failure named."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import Any

import psycopg
from psycopg import AsyncConnection, AsyncRawCursor, errors
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg_pool import AsyncConnectionPool

from wayline.core.errors import Unavailable, WaylineError
from wayline.core.events import FORMAT
from wayline.db.arrays import adapters
from wayline.db.cipher import Cipher, configured_keys
from wayline.settings import Settings

Row = tuple[Any, ...]


# The timeouts free the locks of a frozen process. Queue tables are nearly empty but full of dead rows, so the planner
# is kept from scanning them, and from planning each batch anew.
_SESSION = """
    SET lock_timeout = '1s'; SET statement_timeout = '20s'; SET idle_in_transaction_session_timeout = '5s';
    SET tcp_user_timeout = '10s'; SET default_transaction_isolation = 'read committed';
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET plan_cache_mode = force_generic_plan; SET jit = off;
    SELECT set_config(name, '20s', false) FROM pg_settings WHERE name = 'transaction_timeout';
    SELECT set_config(name, 'on', false) FROM pg_settings WHERE name = 'synchronous_commit' AND setting = 'off'
"""
INCARNATION = """
    concat_ws(' ', date_part('epoch', pg_postmaster_start_time()), pg_relation_filenode('{schema}.meta'),
        (SELECT max(format) FROM {schema}.meta))
"""
"""An SQL expression that changes with a restart, a failover, a restore, or a migration to another format."""
WHOLE_TABLES = """
    SELECT set_config(name, '0', true) FROM pg_settings WHERE name IN ('statement_timeout', 'transaction_timeout');
    SET LOCAL enable_seqscan = on
"""
"""Lets a transaction read whole tables, however long that takes."""
_DEFAULTS = {
    "application_name": "wayline",
    "client_encoding": "utf8",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
}
# The pool warns of each failed connection; callers report the outage once.
logging.getLogger("psycopg.pool").setLevel(logging.ERROR)


class Contended(Unavailable):
    """Another transaction was in the way. Nothing was written."""


class Session:
    """One connection. Statements name their schema as `{schema}` and their parameters as $1, $2..."""

    def __init__(self, connection: AsyncConnection[Row], schema: str, cipher: Cipher) -> None:
        self.connection = connection
        self.schema = schema
        self.cipher = cipher

    async def fetch(self, sql: str, *params: Any, prepare: bool = True) -> list[Row]:
        cursor = AsyncRawCursor(self.connection)
        await cursor.execute(_in_schema(sql, self.schema), params, prepare=prepare, binary=True)
        return await cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []

    async def script(self, sql: str) -> None:
        """Several statements with no parameters, in one round trip."""
        await AsyncRawCursor(self.connection).execute(_in_schema(sql, self.schema), prepare=False)


class Database:
    def __init__(self, settings: Settings, *, size: int = 8) -> None:
        self.schema = settings.namespace
        self.cipher = cipher_for(settings)
        self.outages = 0
        """How often the connection has been lost. What was assumed of the database before is then in doubt."""
        self._options = {**connection_options(settings), "autocommit": True, "context": adapters}
        self._pool: AsyncConnectionPool[AsyncConnection[Row]] = AsyncConnectionPool(
            kwargs=self._options,
            min_size=1,
            max_size=size,
            open=False,
            configure=_configure,
            reconnect_timeout=0,
            reconnect_failed=_try_again,
        )
        self._warm: AsyncConnection[Row] | None = None
        """The connection that was used last. The pool hands out the one used longest ago, whose caches are cold."""
        self._asking = 0

    async def open(self) -> None:
        """Connect, and check that the schema is in the format that this code writes and needs no key that it lacks."""
        try:
            # The pool would hide why it cannot connect.
            await (await AsyncConnection.connect(**self._options)).close()
        except psycopg.OperationalError as error:
            raise unreachable(error) from None
        await self._pool.open()
        try:
            async with self.session() as session:
                await check_format(session)
                await read_sealing(session)
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        await self._pool.close(timeout=1)
        await self._keep(None)

    @asynccontextmanager
    async def session(self, begin: str | None = None) -> AsyncIterator[Session]:
        """A connection on which each statement commits by itself, unless `begin` opens a transaction."""
        try:
            connection = await self._take()
            try:
                session = Session(connection, self.schema, self.cipher)
                if begin:
                    await session.script(begin)
                yield session
                if begin:
                    await connection.commit()
            finally:
                idle = connection.pgconn.transaction_status == TransactionStatus.IDLE
                if idle and not self._asking and not self._pool.closed:
                    await self._keep(connection)
                else:
                    # The pool rolls back what is left open.
                    await self._pool.putconn(connection)
        except (
            errors.LockNotAvailable,
            errors.DeadlockDetected,
            errors.UniqueViolation,
            errors.QueryCanceled,
        ) as error:
            raise Contended(f"Postgres is busy: {_first_line(error)}. Try again.") from None
        except (errors.UndefinedTable, errors.InvalidSchemaName):
            self.outages += 1
            raise Unavailable(f"The database has no schema {self.schema!r} yet. Run `wayline migrate`.") from None
        except psycopg.Error as error:
            if not _is_outage(error):
                raise
            self.outages += 1
            await self._keep(None)
            await self._pool.drain()
            raise unreachable(error) from None

    async def fetch(self, sql: str, *params: Any) -> list[Row]:
        async with self.session() as session:
            return await session.fetch(sql, *params)

    async def _take(self) -> AsyncConnection[Row]:
        if connection := self._warm:
            self._warm = None
            return connection
        self._asking += 1
        try:
            return await self._pool.getconn(timeout=5)
        finally:
            self._asking -= 1

    async def _keep(self, connection: AsyncConnection[Row] | None) -> None:
        before, self._warm = self._warm, connection
        if before:
            await self._pool.putconn(before)


async def check_format(session: Session) -> None:
    [(stored,)] = await session.fetch("SELECT format FROM {schema}.meta")
    if stored != FORMAT:
        remedy = "Upgrade Wayline" if stored > FORMAT else "Run `wayline migrate`"
        raise WaylineError(f"The database is in format {stored}, and this Wayline writes format {FORMAT}. {remedy}.")


async def read_sealing(session: Session) -> None:
    """Raises `WrongKey` unless this process has every encryption key that the database names."""
    [(ids, stamp)] = await session.fetch("SELECT key_ids, secret FROM {schema}.meta")
    cipher = session.cipher
    cipher.require(ids)
    cipher.listed = set(ids)
    cipher.unlisted = cipher.unlisted.union(cipher.ids[:1]).difference(ids)
    cipher.stamp, cipher.secret = stamp, cipher.unseal(stamp or b"")


def cipher_for(settings: Settings) -> Cipher:
    keys = settings.encryption_keys.get_secret_value() if settings.encryption_keys else None
    return Cipher(configured_keys(keys, settings.encryption_keys_file))


def connection_options(settings: Settings) -> dict[str, Any]:
    try:
        options = conninfo_to_dict(settings.database_url.get_secret_value())
        # With the host left out, the password is read as the port.
        int(str(options.get("port", "")).replace(",", "") or 0)
        return {**_DEFAULTS, **options}
    except (psycopg.ProgrammingError, ValueError):
        # libpq's message would quote the URL, password and all.
        raise WaylineError(
            "WAYLINE_DATABASE_URL cannot be read. Check each of its parts, and percent-encode special characters."
        ) from None


def unreachable(error: BaseException) -> Unavailable:
    cause = _first_line(error)
    if (
        re.search("certificate|SSL|no encryption", cause)
        and "connection has been closed" not in cause
        and "SYSCALL" not in cause
    ):
        remedy = "Check sslmode, sslrootcert, sslcert and sslkey in"
    elif re.search("authentication failed|no password", cause):
        remedy = "Check the user and password in"
    else:
        remedy = "Check that it is running, and"
    return Unavailable(f"Postgres cannot be used: {cause}. {remedy} WAYLINE_DATABASE_URL.")


def _is_outage(error: psycopg.Error) -> bool:
    """Lost connections, timeouts of a whole session, a full disk, and a server that has become a standby."""
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError | psycopg.InterfaceError)
    return error.sqlstate.startswith(("08", "53", "57", "58", "25P03", "25P04", "25006"))


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")


async def _configure(connection: AsyncConnection[Row]) -> None:
    await connection.execute(_SESSION)


async def _try_again(pool: AsyncConnectionPool[Any]) -> None:
    """The pool's own backoff would bring a heartbeat back seconds after a sweep, which would take it for dead."""
    await asyncio.sleep(0.2)
    await pool.check()


@lru_cache(maxsize=4096)
def _in_schema(sql: str, schema: str) -> bytes:
    return sql.replace("{schema}", f'"{schema}"').encode()
