"""API keys. Only their hashes are stored; a key is 256 random bits, so a slow hash would add nothing."""

import re
import secrets
from collections.abc import Iterable
from datetime import datetime
from hashlib import sha256
from typing import Literal, get_args

from msgspec import Struct

from wayline.core.errors import Conflict, Invalid, NotFound, nearest
from wayline.db.arrays import Texts
from wayline.db.database import Database

Role = Literal["read", "submit", "answer", "operate"]
ROLES: tuple[Role, ...] = get_args(Role)
PREFIX = "wl_"
OPERATOR, LOCAL = "operator", "local"
"""The names in a history of the API's own key, and of callers of an API that has no keys."""

_ADD = """
    INSERT INTO {schema}.api_keys (name, hash, roles, agents) VALUES ($1, $2, $3, nullif($4, '{}'))
    ON CONFLICT (name) DO NOTHING RETURNING name
"""
_ALL = "SELECT hash, name, roles, agents, created_at FROM {schema}.api_keys ORDER BY name"
_REMOVE = "DELETE FROM {schema}.api_keys WHERE name = $1::text"
_AGENTS = "SELECT id, agent FROM {schema}.tasks WHERE id = ANY($1)"


class Caller(Struct, frozen=True):
    """The holder of a key."""

    name: str
    roles: tuple[Role, ...]
    agents: tuple[str, ...] | None = None
    """The agents to whose tasks the key is limited, if it is."""
    created_at: datetime | None = None


def hashed(key: bytes) -> bytes:
    return sha256(key).digest()


async def create(db: Database, name: str, roles: Iterable[str], agents: Iterable[str] = ()) -> str:
    """Returns the key, which cannot be had again. `operate` includes the other roles."""
    if not re.fullmatch(r"[A-Za-z0-9][\w.@-]{0,63}", name, re.ASCII):
        raise Invalid(f"A key cannot be named {name!r}. Use 1 to 64 letters, digits and . _ @ -, such as billing-app.")
    if name.lower() in (OPERATOR, LOCAL):
        raise Invalid(f"The name {name!r} has its own meaning in a task's history. Choose another.")
    wanted = {role.lower() for role in roles}
    if not wanted or not wanted.issubset(ROLES):
        cause = f"There is no role {min(wanted.difference(ROLES))!r}" if wanted else "A key needs a role"
        raise Invalid(f"{cause}. Choose from {', '.join(ROLES)}.")
    granted = Texts(role for role in ROLES if role in wanted or "operate" in wanted)
    key = PREFIX + secrets.token_hex(32)
    if not await db.fetch(_ADD, name, hashed(key.encode()), granted, Texts(sorted(set(agents)))):
        raise Conflict(f"There is a key named {name!r} already. Choose another name, or revoke that key first.")
    return key


async def callers(db: Database) -> dict[bytes, Caller]:
    """Every key's holder, by the key's hash."""
    return {
        hash: Caller(name, tuple(roles), agents and tuple(agents), created_at)
        for hash, name, roles, agents, created_at in await db.fetch(_ALL)
    }


async def revoke(db: Database, name: str) -> None:
    names = [caller.name for caller in (await callers(db)).values()]
    if name not in names:
        raise NotFound(f"There is no key named {name!r}.{nearest(name, names)} See the names with `wayline keys list`.")
    await db.fetch(_REMOVE, name)


async def tasks_of(db: Database, agents: tuple[str, ...], ids: Iterable[str]) -> set[str]:
    """Those of `ids` that were submitted to one of `agents`. That never changes, so the answer cannot go stale."""
    return {id for id, agent in await db.fetch(_AGENTS, Texts(ids)) if agent in agents}
