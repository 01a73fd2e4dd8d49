"""Where the bytes of blobs are: a folder, or a bucket. These calls block."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Protocol
from urllib.parse import urlsplit
from urllib.request import url2pathname

from wayline.core.errors import Unavailable, WaylineError, shorten
from wayline.core.limits import MIB


class Backend(Protocol):
    url: str

    def write(self, name: str, content: IO[bytes]) -> None:
        """The object is durable when this returns, and never seen in part."""

    def read(self, name: str) -> Iterator[bytes]:
        """Raises `FileNotFoundError`."""


def backend_at(url: str) -> Backend:
    parts = urlsplit(url.strip())
    if parts.scheme == "file" and parts.netloc in ("", "localhost") and parts.path.startswith("/"):
        return Folder(Path(url2pathname(parts.path)))
    if parts.scheme == "s3" and parts.netloc and "@" not in parts.netloc and not parts.query:
        return Bucket(parts.netloc, parts.path.strip("/"))
    raise WaylineError("WAYLINE_BLOB_URL names no store. Write it as file:///a/folder or s3://bucket/prefix.")


class Folder:
    def __init__(self, path: Path) -> None:
        self.url = path.as_uri()
        self._path = path

    def write(self, name: str, content: IO[bytes]) -> None:
        self._path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".part-", dir=self._path) as scratch:
            with open(Path(scratch, name), "wb") as file:
                shutil.copyfileobj(content, file, MIB)
                file.flush()
                os.fsync(file.fileno())
            os.replace(file.name, self._path / name)
        folder = os.open(self._path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def read(self, name: str) -> Iterator[bytes]:
        with open(self._path / name, "rb") as file:
            while chunk := file.read(MIB):
                yield chunk


class Bucket:
    """The endpoint, region and credentials come from the usual AWS_* variables."""

    def __init__(self, bucket: str, prefix: str) -> None:
        try:
            from obstore.store import S3Store
        except ImportError:
            raise WaylineError("Blobs in S3 need the obstore package. Install Wayline with its `s3` extra.") from None
        self.url = f"s3://{bucket}/{prefix}".rstrip("/")
        with self._translated():
            # By default a whole download must end within 30 s. As `client_options`, this would hide AWS_ALLOW_HTTP.
            patience: Any = {"timeout": "1h"}
            self._store = S3Store(bucket, prefix=prefix or None, config=patience)

    def write(self, name: str, content: IO[bytes]) -> None:
        with self._translated():
            self._store.put(name, content, chunk_size=8 * MIB, max_concurrency=4)

    def read(self, name: str) -> Iterator[bytes]:
        with self._translated():
            yield from map(bytes, self._store.get(name).stream(MIB))

    @contextmanager
    def _translated(self) -> Iterator[None]:
        from obstore import exceptions

        try:
            yield
        except exceptions.BaseError as error:
            cause = shorten(str(error).partition("\n\nDebug")[0], 400)
            message = f"The blob store {self.url} cannot be used: {cause}. Check the bucket and the AWS_* variables."
            denied = isinstance(error, exceptions.PermissionDeniedError | exceptions.UnauthenticatedError)
            raise (PermissionError if denied else Unavailable)(message) from None
