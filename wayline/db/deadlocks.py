"""The deadlocks that were broken most recently. Each is also in the history of the task whose step was stopped."""

import msgspec

from wayline.core.lock_views import DeadlockView
from wayline.core.values import encode
from wayline.db.database import Database

_KEPT = 50
_RECORD = f"""
    WITH new AS (INSERT INTO {{schema}}.deadlocks (data) VALUES ($1::bytea) RETURNING id)
    DELETE FROM {{schema}}.deadlocks WHERE id <= (SELECT id FROM new) - {_KEPT}
"""
_RECENT = "SELECT data FROM {schema}.deadlocks ORDER BY id DESC"


async def record(db: Database, deadlock: DeadlockView) -> None:
    await db.fetch(_RECORD, db.cipher.seal(encode(deadlock)))


async def recent(db: Database) -> list[DeadlockView]:
    return [msgspec.json.decode(db.cipher.unseal(data), type=DeadlockView) for (data,) in await db.fetch(_RECENT)]
