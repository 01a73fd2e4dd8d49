"""What `wayline doctor` asks of the Postgres server. It needs no schema."""

import time
from typing import NamedTuple

import psycopg

from wayline.db.database import connection_options, unreachable
from wayline.settings import Settings

_SERVER = """
    SELECT current_setting('server_version'), pg_is_in_recovery(), current_setting('fsync') = 'on',
        date_part('epoch', clock_timestamp())
"""


class ServerFacts(NamedTuple):
    version: str
    standby: bool
    fsync: bool
    tls: bool
    clock_offset: float
    """Seconds by which this machine is ahead of Postgres."""


async def server(settings: Settings) -> ServerFacts:
    try:
        async with await psycopg.AsyncConnection.connect(**connection_options(settings)) as connection:
            before = time.time()
            [(version, standby, fsync, now)] = await (await connection.execute(_SERVER)).fetchall()
            # Postgres read its clock at some point of the round trip, so only what lies outside it is an offset.
            offset = min(max(now, before), time.time()) - now
            return ServerFacts(version.split()[0], standby, fsync, connection.pgconn.ssl_in_use, offset)
    except psycopg.OperationalError as error:
        raise unreachable(error) from None
