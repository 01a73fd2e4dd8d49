"""The configured store. It names objects by their content, encrypts them, and reads nothing outside itself."""

import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from hashlib import sha256
from typing import IO

from wayline.address import dev_settings
from wayline.blobs.backends import backend_at
from wayline.core.errors import Invalid, NotFound, WaylineError, shorten
from wayline.core.limits import MIB
from wayline.db.cipher import Cipher, WrongKey, configured_keys

_SEALED = ".sealed"
"""Ends the name of an encrypted object, which holds one line for each chunk. The hash covers their order."""
_NAME = re.compile(rf"[0-9a-f]{{64}}({re.escape(_SEALED)})?")
CHUNK = MIB
spare_stores: list[Callable[[], str]] = []
"""Each open test kit offers the URL of a store, for when none is configured."""


class Store:
    def __init__(self, url: str, keys: str) -> None:
        self._backend = backend_at(url)
        self._cipher = Cipher(keys)

    def put(self, chunks: Iterable[bytes]) -> tuple[str, str, int]:
        """Returns the URL, SHA-256 and size. The same bytes get the same URL, so a step that reruns adds nothing."""
        hashed, size, sealing = sha256(), 0, self._cipher.encrypts
        with scratch_file() as spool:
            for chunk in chunks:
                hashed.update(chunk)
                size += len(chunk)
                spool.write(self._cipher.seal(chunk) + b"\n" if sealing else chunk)
            name = self._cipher.disguise(hashed.digest()) + _SEALED if sealing else hashed.hexdigest()
            spool.seek(0)
            self._backend.write(name, spool)
        return f"{self._backend.url}/{name}", hashed.hexdigest(), size

    def get(self, url: str, expected: str, size: int) -> Iterator[bytes]:
        """Raises at the end, if not before, unless the bytes are the expected ones."""
        # A blob may come from anybody's input, so its URL only ever chooses among this store's own objects.
        place, _, name = url.rpartition("/")
        if place != self._backend.url or not _NAME.fullmatch(name):
            raise Invalid(
                f"The blob {shorten(url, 200)!r} is not in this store, {self._backend.url}. "
                "Make it with Blob.put, and give every process the same WAYLINE_BLOB_URL."
            )
        hashed, stored = sha256(), self._backend.read(name)
        try:
            for chunk in self._unsealed(url, stored) if name.endswith(_SEALED) else stored:
                hashed.update(chunk)
                if (size := size - len(chunk)) < 0:
                    break
                yield chunk
        except FileNotFoundError:
            raise NotFound(f"The blob {url} is not there. Put the file again, or restore it from a copy.") from None
        if size or hashed.hexdigest() != expected:
            raise _altered(url)

    def _unsealed(self, url: str, stored: Iterable[bytes]) -> Iterator[bytes]:
        rest = b""
        for chunk in stored:
            *lines, rest = (rest + chunk).split(b"\n")
            try:
                yield from map(self._cipher.unseal, lines)
            except WrongKey:
                raise
            except WaylineError:
                raise _altered(url) from None
            if len(rest) > 2 * CHUNK:
                break
        if rest:
            raise _altered(url)


def configured() -> Store:
    """From the environment. If that names no store, from the file that `wayline dev` writes."""
    named = os.environ.get("WAYLINE_BLOB_URL") or os.environ.get("WAYLINE_DATABASE_URL")
    fallback = {} if named else dev_settings()
    names = "WAYLINE_BLOB_URL", "WAYLINE_ENCRYPTION_KEYS", "WAYLINE_ENCRYPTION_KEYS_FILE"
    url, keys, file = (os.environ.get(name) or fallback.get(name) for name in names)
    url = url or (spare_stores[-1]() if spare_stores else None)
    if not url:
        raise Invalid(
            "There is no store for blobs. Set WAYLINE_BLOB_URL to file:///a/folder or s3://bucket/prefix, "
            "or run `wayline dev` in this folder."
        )
    return _store(url, configured_keys(keys, file))


def scratch_file() -> IO[bytes]:
    return tempfile.SpooledTemporaryFile(4 * MIB)


_store = lru_cache(maxsize=8)(Store)


def _altered(url: str) -> Invalid:
    return Invalid(
        f"The blob {url} does not match its size and SHA-256. Put the file again, or restore it from a copy."
    )
