"""`wayline keys`. It goes straight to the database, so that the first key can be made and a lost one replaced."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import click

from wayline.cli import output
from wayline.core.errors import nearest
from wayline.db import fleet, sealing
from wayline.db import keys as stored
from wayline.db.cipher import Cipher, new_key
from wayline.db.database import Database
from wayline.settings import load_settings

T = TypeVar("T")


@click.group()
def keys() -> None:
    """Make, list and revoke API keys, and make and retire encryption keys."""


@keys.command()
@click.argument("name")
@click.option("--roles", required=True, multiple=True, help=f"Any of {', '.join(stored.ROLES)}, separated by commas.")
@click.option("--agents", multiple=True, help="Limit the key to tasks submitted to these agents, separated by commas.")
def create(name: str, roles: tuple[str, ...], agents: tuple[str, ...]) -> None:
    """Print a new API key. NAME is what a task's history calls its holder."""
    limit = _words(agents)
    if agents and not limit:
        raise click.UsageError("--agents names no agent. Name one, or leave it out for a key without a limit.")

    async def work(db: Database) -> str:
        known = {name for spec in await fleet.specs(db) for name in (spec.name, *spec.capabilities)}
        for agent in sorted(set(limit) - known):
            output.say(f"No worker has published an agent {agent!r} yet.{nearest(agent, known)}", "yellow", err=True)
        return await stored.create(db, name, _words(roles), limit)

    click.echo(_run(work))
    output.say("Keep it now: only its hash is stored. Clients read it from WAYLINE_API_KEY.", err=True)


@keys.command("list")
@output.json_option
def list_keys(as_json: bool) -> None:
    """List the API keys."""
    holders = list(_run(stored.callers).values())
    if as_json:
        output.print_json({"keys": holders})
    elif holders:
        output.table(
            ["name", "roles", "created", "agents"],
            ([key.name, ",".join(key.roles), f"{key.created_at:%F}", ",".join(key.agents or ["*"])] for key in holders),
        )
    else:
        output.say("There are no API keys. Make one with `wayline keys create NAME --roles read,submit`.")


@keys.command()
@click.argument("name")
def revoke(name: str) -> None:
    """Revoke an API key."""
    _run(lambda db: stored.revoke(db, name))
    output.say(f"Key {name} is revoked. Every API refuses it within 2 seconds.")


@keys.command("new-encryption-key")
def new_encryption_key() -> None:
    """Print a new key for WAYLINE_ENCRYPTION_KEYS."""
    key = new_key()
    click.echo(key)
    output.say(f"Its id is {Cipher(key).ids[0]}. Back it up: without it, what it encrypts is lost.", err=True)


@keys.command()
def reencrypt() -> None:
    """Encrypt the whole database with the first encryption key. Stop every worker and API first."""
    with output.progress("Encrypting") as advance:
        _run(lambda db: sealing.reencrypt(db, advance))
    output.say(
        "The database now needs only the first key. The log and the blobs still need the others. "
        "Before you start anything, delete the events and dead-letters topics, and run `wayline replay --to-log`."
    )


def _words(lists: tuple[str, ...]) -> list[str]:
    return " ".join(lists).replace(",", " ").split()


def _run(work: Callable[[Database], Awaitable[T]]) -> T:
    async def main() -> T:
        db = Database(load_settings(), size=1)
        await db.open()
        try:
            return await work(db)
        finally:
            await db.close()

    return asyncio.run(main())
