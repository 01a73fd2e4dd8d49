"""Encrypts what is stored. Events go from the database to the log as they are, so this covers both."""

import base64
import binascii
import hmac
import os
from typing import TYPE_CHECKING

from wayline.core.errors import WaylineError
from wayline.core.values import digest

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_SEALED = b"aes256gcm:"
"""No JSON text starts like this, so plain and encrypted rows can be told apart, and can share a table."""


class WrongKey(WaylineError):
    """Stored data needs a key that this process does not have."""


class Cipher:
    """With no keys, data is stored as it is."""

    def __init__(self, keys: str = "") -> None:
        self._keys = dict(map(_read_key, keys.replace(",", " ").split()))
        self._first = next(iter(self._keys), None)
        self._secret = "".join(keys.replace(",", " ").split()[:1]).encode()
        self.encrypts = self._first is not None

    def disguise(self, data: bytes) -> str:
        """A name for `data` that nobody without the key can check a guess against."""
        return hmac.new(self._secret, b"wayline name" + data, "sha256").hexdigest()

    def seal(self, data: bytes) -> bytes:
        if self._first is None:
            return data
        nonce = os.urandom(12)
        sealed = nonce + self._keys[self._first].encrypt(nonce, data, None)
        return b"%b%b:%b" % (_SEALED, self._first, base64.b64encode(sealed))

    def unseal(self, data: bytes) -> bytes:
        if not data.startswith(_SEALED):
            return data
        from cryptography.exceptions import InvalidTag

        name, _, text = data[len(_SEALED) :].partition(b":")
        if name not in self._keys:
            raise WrongKey(
                f"Stored data was encrypted with key {name[:8].decode(errors='replace')!r}, which this process lacks. "
                "Add that key to WAYLINE_ENCRYPTION_KEYS."
            )
        try:
            sealed = base64.b64decode(text)
            return self._keys[name].decrypt(sealed[:12], sealed[12:], None)
        except (InvalidTag, ValueError):
            raise WaylineError("Encrypted data was altered. Find it with `wayline replay --verify`.") from None


def _read_key(text: str) -> tuple[bytes, "AESGCM"]:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    try:
        key = base64.b64decode(text, validate=True)
    except (binascii.Error, ValueError):
        key = b""
    if len(key) != 32:
        raise WaylineError("An encryption key is not 32 bytes in base64. Make one with `openssl rand -base64 32`.")
    return digest(b"wayline key id" + key)[:8].encode(), AESGCM(key)
