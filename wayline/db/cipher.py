"""Encrypts what is stored. Events go from the database to the log as they are, so this covers both.

Sealed data is `aes256gcm:<key id>:<base64 of salt, nonce, ciphertext and tag>`.
"""

import base64
import hmac
import os
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from wayline.address import read_secret
from wayline.core.errors import WaylineError
from wayline.core.values import digest

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_SEALED = b"aes256gcm:"
"""No JSON text starts like this, so plain and encrypted rows can be told apart, and can share a table."""
_SALT, _NONCE = 16, 12
_USES = 2**24
"""Random nonces are safe for 2**32 uses of one AES key, which a busy fleet passes in a day. So AES keys are derived."""
_MAKE_ONE = "Make one with `wayline keys new-encryption-key`"


class WrongKey(WaylineError):
    """Stored data needs a key that this process does not have."""


class Cipher:
    """The first key encrypts, and all decrypt. With no keys, data is stored as it is."""

    def __init__(self, keys: str = "", secret: bytes = b"") -> None:
        words = re.sub("#.*", "", keys).replace(",", " ").split()
        if keys and not words:
            raise WaylineError(f"The setting for encryption keys holds no key. {_MAKE_ONE}, or unset it.")
        self._keys = dict(_read_key(word, number) for number, word in enumerate(words, 1))
        self.ids = list(self._keys)
        self.encrypts = bool(words)
        self.secret = secret
        """The database's own secret for `blind`, which outlives every rotation."""
        self.stamp: bytes | None = None
        """That secret as the database held it at the last reading. It changes whenever the database's keys do."""
        self.listed: set[str] = set()
        self.unlisted = set(self.ids[:1])
        """Keys in use that the database does not yet name as needed."""
        self._salt, self._uses = os.urandom(_SALT), 0

    def seal(self, data: bytes) -> bytes:
        if not self.encrypts:
            return data
        self._uses += 1
        if self._uses > _USES:
            self._salt, self._uses = os.urandom(_SALT), 0
        id, salt, nonce = self.ids[0], self._salt, os.urandom(_NONCE)
        sealed = salt + nonce + _derive(self._keys[id], salt).encrypt(nonce, data, None)
        return b"%b%b:%b" % (_SEALED, id.encode(), base64.b64encode(sealed))

    def unseal(self, data: bytes) -> bytes:
        if not data.startswith(_SEALED):
            return data
        from cryptography.exceptions import InvalidTag

        name, _, text = data[len(_SEALED) :].partition(b":")
        id = name[:8].decode(errors="replace")
        if id not in self._keys:
            self.require([id])
        try:
            sealed = base64.b64decode(text)
            start = _SALT + _NONCE
            plain = _derive(self._keys[id], sealed[:_SALT]).decrypt(sealed[_SALT:start], sealed[start:], None)
        except (InvalidTag, ValueError):
            raise WaylineError("Encrypted data was altered. Find it with `wayline replay --verify`.") from None
        if id not in self.listed:
            self.unlisted.add(id)
        return plain

    def require(self, ids: Iterable[str]) -> None:
        if missing := sorted(set(ids).difference(self._keys)):
            has = f"the wrong encryption key ({', '.join(self.ids)})" if self.ids else "no encryption key"
            raise WrongKey(
                f"Stored data is encrypted with key {', '.join(map(repr, missing))}, and this process has {has}. "
                "Add that key to WAYLINE_ENCRYPTION_KEYS or WAYLINE_ENCRYPTION_KEYS_FILE."
            )

    def blind(self, name: str) -> str:
        """A row's name is a digest of users' text. Keyed like this, no guess at that text can be checked."""
        return hmac.digest(self.secret, name.encode(), "sha256")[:16].hex() if self.secret else name

    def disguise(self, data: bytes) -> str:
        """Like `blind`, for names outside the database. It changes with the first key."""
        return hmac.digest(self._keys[self.ids[0]], b"wayline name" + data, "sha256").hex()


def configured_keys(keys: str | None, file: str | Path | None) -> str:
    if keys and file:
        raise WaylineError("WAYLINE_ENCRYPTION_KEYS and WAYLINE_ENCRYPTION_KEYS_FILE are both set. Unset one of them.")
    return read_secret(Path(file), "WAYLINE_ENCRYPTION_KEYS_FILE") if file else keys or ""


def new_key() -> str:
    return base64.b64encode(os.urandom(32)).decode()


def _read_key(text: str, number: int) -> tuple[str, bytes]:
    try:
        key = base64.b64decode(text, validate=True)
    except ValueError:
        key = b""
    if len(key) != 32:
        raise WaylineError(f"Encryption key {number} is not 32 bytes in base64. Copy it again, whole. {_MAKE_ONE}.")
    return digest(b"wayline key id" + key)[:8], key


@lru_cache(maxsize=4096)
def _derive(key: bytes, salt: bytes) -> "AESGCM":
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.kdf.hkdf import HKDF

    return AESGCM(HKDF(SHA256(), 32, salt, b"wayline data").derive(key))
