"""The queue of trials, and their results."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from wayline.core.trials import Showing, Trial
from wayline.core.values import encode
from wayline.db.arrays import Blobs, Bools, Floats, Texts
from wayline.db.database import Database, Row
from wayline.db.rows import step_key

WAITING = 1000
"""A candidate that has this many trials waiting is offered no more."""
KEPT, KEPT_DAYS = 10_000, 7

_OFFER = """
    INSERT INTO {schema}.trials (key, route, mode, data, candidate)
    SELECT *, $5::text FROM unnest($1::text[], $2::text[], $3::text[], $4::bytea[])
    WHERE (SELECT count(*) FROM {schema}.trials WHERE state = 'waiting' AND candidate = $5::text) < $6::int8
    ON CONFLICT (key) DO NOTHING
"""
_TAKE = """
    UPDATE {schema}.trials SET state = 'running', worker = $2::text WHERE key = ANY(array(
        SELECT key FROM {schema}.trials WHERE state = 'waiting' AND candidate = $1::text
        ORDER BY created_at LIMIT $3::int8 FOR UPDATE SKIP LOCKED
    )) RETURNING data
"""
_FINISH = """
    UPDATE {schema}.trials SET state = 'done', agreed = ($2::bool[])[array_position($1, key)],
        data = ($3::bytea[])[array_position($1, key)],
        figures = ($4::float8[])[8 * array_position($1, key) - 7 : 8 * array_position($1, key)]
    WHERE key = ANY($1)
"""
_ABANDON = "DELETE FROM {schema}.trials WHERE state = 'running' AND worker = $1::text"
_RECENT = "($1::text IS NULL OR route = $1::text) AND created_at > now() - make_interval(secs => $2)"
_SIDE = """
    count(*) FILTER (WHERE figures[%(at)d + 1] = 1),
    percentile_cont(0.5) WITHIN GROUP (ORDER BY figures[%(at)d + 2]),
    percentile_cont(0.95) WITHIN GROUP (ORDER BY figures[%(at)d + 2]),
    avg(figures[%(at)d + 3]), avg(figures[%(at)d + 4])
"""
_TOTALS = f"""
    SELECT route, candidate, mode, count(*) FILTER (WHERE state = 'done'), count(*) FILTER (WHERE agreed),
        count(*) FILTER (WHERE lost), count(*) FILTER (WHERE state <> 'done' AND NOT lost),
        {_SIDE % {"at": 0}}, {_SIDE % {"at": 4}}
    FROM (
        SELECT route, candidate, mode, state, agreed, figures,
            state = 'running'
                AND worker <> ALL(array(SELECT id FROM {{schema}}.workers WHERE expires_at > now())) AS lost
        FROM {{schema}}.trials WHERE {_RECENT}
    ) trials GROUP BY route, candidate, mode ORDER BY route, candidate, mode
"""
_DIFFERENT = f"""
    SELECT data FROM {{schema}}.trials WHERE {_RECENT} AND candidate = $3::text AND mode = $4::text AND NOT agreed
    ORDER BY created_at DESC LIMIT $5::int8
"""
_PRUNE = """
    DELETE FROM {schema}.trials WHERE key = ANY(array(
        SELECT key FROM (
            SELECT key, created_at, row_number() OVER (PARTITION BY route, candidate, mode ORDER BY created_at DESC)
            FROM {schema}.trials
        ) trials WHERE row_number > $1::int8 OR created_at < now() - make_interval(days => $2::int4)
    ))
"""


class Totals(NamedTuple):
    route: str
    candidate: str
    mode: str
    done: int
    agreed: int
    lost: int
    pending: int
    real: Row
    """Errors, median and 95th percentile of seconds, mean tokens and mean cost."""
    tried: Row


async def offer(db: Database, candidate: str, trials: Sequence[Trial]) -> None:
    keys, routes, modes = Texts(map(_key, trials)), Texts(t.route for t in trials), Texts(t.mode for t in trials)
    await db.fetch(_OFFER, keys, routes, modes, Blobs(db.cipher.seal(encode(t)) for t in trials), candidate, WAITING)


async def take(db: Database, candidate: str, worker: str, limit: int) -> list[Trial]:
    return _read(db, await db.fetch(_TAKE, candidate, worker, limit))


async def finish(db: Database, trials: Sequence[Trial]) -> None:
    """Only a trial that differed keeps its copy of the step."""
    data = Blobs(None if trial.agreed else db.cipher.seal(encode(trial)) for trial in trials)
    figures = Floats(n for trial in trials for side in (trial.real, trial.tried) for n in _figures(side))
    await db.fetch(_FINISH, Texts(map(_key, trials)), Bools(trial.agreed for trial in trials), data, figures)


async def abandon(db: Database, worker: str) -> None:
    """Drop the trials of a worker that was told to stop, so that they do not count as its crashes."""
    await db.fetch(_ABANDON, worker)


async def totals(db: Database, route: str | None, seconds: float) -> list[Totals]:
    return [Totals._make((*row[:7], row[7:12], row[12:])) for row in await db.fetch(_TOTALS, route, seconds)]


async def different(db: Database, of: Totals, seconds: float, limit: int) -> list[Trial]:
    return _read(db, await db.fetch(_DIFFERENT, of.route, seconds, of.candidate, of.mode, limit))


async def prune(db: Database) -> None:
    await db.fetch(_PRUNE, KEPT, KEPT_DAYS)


def _key(trial: Trial) -> str:
    return f"{step_key(trial.task, trial.step.number)}/{trial.mode}"


def _figures(side: Showing | None) -> tuple[float, ...]:
    assert side is not None
    return float(side.failed), side.seconds, float(side.usage.tokens), side.usage.cost


def _read(db: Database, rows: list[Row]) -> list[Trial]:
    return [msgspec.json.decode(db.cipher.unseal(data), type=Trial) for (data,) in rows]
