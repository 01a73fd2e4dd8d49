"""`Blob`: a file as a value."""

import asyncio
import io
import mimetypes
import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Annotated, Self

from pydantic import BaseModel, Field

from wayline.blobs.store import CHUNK, configured, scratch_file
from wayline.core.errors import Invalid

Content = bytes | bytearray | memoryview | os.PathLike[str] | IO[bytes]


class Blob(BaseModel, frozen=True):
    """Bytes in object storage. Methods block; each has a twin for `async def`, whose name starts with `a`."""

    url: str
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    size: Annotated[int, Field(ge=0)]
    media_type: str | None = None

    @classmethod
    def put(cls, content: Content, *, media_type: str | None = None) -> Self:
        """Store bytes, the file at a `Path`, or what is left of an open binary file."""
        if isinstance(content, os.PathLike):
            with open(content, "rb") as opened:
                return cls.put(opened, media_type=media_type or mimetypes.guess_type(content)[0])
        file = io.BytesIO(content) if isinstance(content, bytes | bytearray | memoryview) else content
        if isinstance(file, io.TextIOBase) or not hasattr(file, "read"):
            raise Invalid(
                f"Blob.put got a {type(content).__name__}. "
                "Give it bytes (text.encode()), a pathlib.Path, or a file opened with 'rb'."
            )
        url, sha256, size = configured().put(iter(partial(file.read, CHUNK), b""))
        return cls(url=url, sha256=sha256, size=size, media_type=media_type)

    def read(self) -> bytes:
        return b"".join(self._chunks())

    def open(self) -> IO[bytes]:
        """A temporary copy, checked in full before its first byte is read. A large one is on disk, not in memory."""
        file = scratch_file()
        try:
            for chunk in self._chunks():
                file.write(chunk)
        except BaseException:
            file.close()
            raise
        file.seek(0)
        return file

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write it to `path`, which is left as it was unless the whole blob checks out."""
        target = Path(path)
        with tempfile.TemporaryDirectory(prefix=".part-", dir=target.parent) as scratch:
            with open(Path(scratch, "blob"), "wb") as file:
                file.writelines(self._chunks())
            os.replace(file.name, target)
        return target

    @classmethod
    async def aput(cls, content: Content, *, media_type: str | None = None) -> Self:
        return await asyncio.to_thread(cls.put, content, media_type=media_type)

    async def aread(self) -> bytes:
        return await asyncio.to_thread(self.read)

    async def aopen(self) -> IO[bytes]:
        return await asyncio.to_thread(self.open)

    async def asave(self, path: str | os.PathLike[str]) -> Path:
        return await asyncio.to_thread(self.save, path)

    def _chunks(self) -> Iterator[bytes]:
        return configured().get(self.url, self.sha256, self.size)
