"""The keys that one API accepts, held in memory so that a request costs no statement."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from wayline.address import checked_key, read_secret
from wayline.core.errors import WaylineError
from wayline.db import keys
from wayline.db.database import Database
from wayline.db.keys import OPERATOR, PREFIX, ROLES, Caller
from wayline.engine import loops
from wayline.settings import Settings

_log = logging.getLogger("wayline")
_REFRESH_SECONDS = 1.0
_PACE_SECONDS = 0.1
"""Wrong keys, however many, cause at most one reading in this time."""
_SHORTEST = 16


class Keyring:
    def __init__(self, db: Database, settings: Settings, *, loopback: bool) -> None:
        self.callers: dict[bytes, Caller] = {}
        self.open = loopback
        """Whether no key is needed. It never turns true again, so that losing the last key lets nobody in."""
        self._db = db
        self._own = _own_key(settings, loopback)
        self._lock = asyncio.Lock()
        self._read_at = 0.0

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Keyring"]:
        await self.refresh()
        if not self.open and not self.callers:
            raise WaylineError(
                "No API key is set up, so the API may listen only on loopback. Make one with "
                "`wayline keys create NAME --roles operate`, set WAYLINE_API_KEY_FILE, or use --host 127.0.0.1."
            )
        task = asyncio.create_task(loops.repeat(loops.Trouble("Reading API keys"), self.refresh, _REFRESH_SECONDS))
        try:
            yield self
        finally:
            await loops.stop(task)

    async def refresh(self) -> None:
        """Return with keys read after this call began. Callers that come together share one reading."""
        asked = time.perf_counter()
        async with self._lock:
            if self._read_at > asked:
                return
            await asyncio.sleep(self._read_at + _PACE_SECONDS - asked)
            self._read_at = time.perf_counter()
            self.callers = await keys.callers(self._db) | self._own
            self.open = self.open and not self.callers


def _own_key(settings: Settings, loopback: bool) -> dict[bytes, Caller]:
    if settings.api_key:
        key = checked_key(settings.api_key.get_secret_value())
    elif settings.api_key_file:
        key = checked_key(read_secret(settings.api_key_file, "WAYLINE_API_KEY_FILE"))
    else:
        return {}
    if key.startswith(PREFIX):
        # A shell that holds a client's key must not make it an operator's, nor keep it alive once it is revoked.
        _log.info("The key in the API's environment was made by `wayline keys`, so it has only its stored roles.")
        return {}
    if len(key) < _SHORTEST and not loopback:
        raise WaylineError(
            f"The API's own key has under {_SHORTEST} characters, and could be guessed. "
            "Make one with `openssl rand -hex 32`."
        )
    return {keys.hashed(key.encode()): Caller(OPERATOR, ROLES)}
