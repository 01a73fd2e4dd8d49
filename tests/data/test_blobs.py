"""Blobs in a folder, and in a real S3 server."""

import asyncio
import base64
import hashlib
import io
import random
import subprocess
import tracemalloc
from contextlib import suppress

import httpx
import pytest
import rattler
from pydantic import BaseModel

from tests.servers import spare_ports
from tests.stack import until
from wayline import App, Blob, Invalid, NotFound, WaylineError, handoff
from wayline.local.cache import cached

KEY, OTHER_KEY = (base64.b64encode(bytes([n]) * 32).decode() for n in (1, 2))
ACCOUNT = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test-secret"}
DATA = b"aes256gcm:confidential\n" + random.Random(1).randbytes(2_500_000)


@pytest.fixture(params=["", KEY], ids=["plain", "encrypted"])
def keys(request, monkeypatch):
    monkeypatch.setenv("WAYLINE_ENCRYPTION_KEYS", request.param)
    return request.param


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = tmp_path / "my blobs ü"
    monkeypatch.setenv("WAYLINE_BLOB_URL", folder.as_uri() + "/")
    return folder


def test_bytes_come_back_and_any_change_is_found(folder, keys, tmp_path):
    (tmp_path / "a.pdf").write_bytes(DATA)
    blob = Blob.put(tmp_path / "a.pdf")
    assert (blob.sha256, blob.size, blob.media_type) == (hashlib.sha256(DATA).hexdigest(), len(DATA), "application/pdf")
    assert Blob.put(DATA).url == Blob.put(io.BytesIO(DATA)).url == blob.url
    [stored] = folder.iterdir()
    whole = stored.read_bytes()
    assert (b"confidential" in whole, blob.sha256 in blob.url) == (not keys, not keys)
    with blob.open() as file:
        assert file.read() == blob.read() == blob.save(tmp_path / "copy").read_bytes() == DATA
    assert Blob.put(b"").read() == b""

    lines = whole.splitlines(keepends=True)
    for altered in (whole[:-9], whole + b"x", whole[:99] + b"!" + whole[100:], b"".join(reversed(lines)), b""):
        stored.write_bytes(altered)
        for read in (blob.read, blob.open, lambda: blob.save(tmp_path / "copy")):
            with pytest.raises(Invalid, match="does not match"):
                read()
    assert (tmp_path / "copy").read_bytes() == DATA
    stored.unlink()
    with pytest.raises(NotFound, match="is not there"):
        blob.read()


def test_keys_can_be_rotated(folder, monkeypatch):
    monkeypatch.setenv("WAYLINE_ENCRYPTION_KEYS", KEY)
    blob = Blob.put(b"old")
    monkeypatch.setenv("WAYLINE_ENCRYPTION_KEYS", f"{OTHER_KEY},{KEY}")
    assert blob.read() == b"old"
    monkeypatch.setenv("WAYLINE_ENCRYPTION_KEYS", OTHER_KEY)
    with pytest.raises(WaylineError, match="Add that key"):
        blob.read()


def test_nothing_outside_the_store_is_read(folder, tmp_path):
    name = hashlib.sha256(b"private").hexdigest()
    (tmp_path / name).write_bytes(b"private")
    base = Blob.put(b"x").url.rpartition("/")[0]
    for url in ((tmp_path / name).as_uri(), f"{base}/../{name}", f"{base}/..%2F{name}", f"{base}2/{name}", name):
        with pytest.raises(Invalid, match="is not in this store"):
            Blob(url=url, sha256=name, size=7).read()


def test_mistakes_are_named(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("WAYLINE_BLOB_URL", raising=False)
    with pytest.raises(Invalid, match="got a str"):
        Blob.put("report.pdf")
    with pytest.raises(Invalid, match="Set WAYLINE_BLOB_URL"):
        Blob.put(b"")
    monkeypatch.setenv("WAYLINE_BLOB_URL", "file://relative/folder")
    with pytest.raises(WaylineError, match="names no store"):
        Blob.put(b"")


def test_a_large_file_is_streamed(folder, keys, tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(48 * 2**20)
    tracemalloc.start()
    try:
        copy = Blob.put(tmp_path / "large").save(tmp_path / "copy")
        assert tracemalloc.get_traced_memory()[1] < 20 * 2**20
    finally:
        tracemalloc.stop()
    assert copy.stat().st_size == 48 * 2**20


class Scan(BaseModel):
    pages: list[Blob]


async def test_blobs_pass_from_a_client_through_both_kinds_of_agent(stack, folder):
    app = App()

    @app.agent
    async def upper(scan: Scan):
        return handoff(reverse, await Blob.aput((await scan.pages[0].aread()).upper()))

    @app.agent
    def reverse(page: Blob) -> Blob:
        return Blob.put(page.read()[::-1])

    client = await stack.start(app)
    task = await client.run(upper, Scan(pages=[Blob.put(DATA)]))
    assert Blob(**task.result).read() == DATA.upper()[::-1]


def install_seaweedfs(folder):
    async def install():
        system = [package.into_generic() for package in rattler.VirtualPackage.detect()]
        records = await rattler.solve(["conda-forge"], ["seaweedfs >=4"], virtual_packages=system)
        await rattler.install(records, folder, show_progress=False)

    asyncio.run(install())


@pytest.fixture(scope="module")
async def s3(tmp_path_factory):
    home = await asyncio.to_thread(cached, "SeaweedFS", ("seaweedfs",), install_seaweedfs, print)
    data = tmp_path_factory.mktemp("s3")
    parts = [f"-{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(parts, spare_ports(str(data)), strict=False))
    command = [home / "bin/weed", "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={data}"]
    command += ["-master.telemetry=false", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=128", "-volume.max=32"]
    command += [f"-{part}.localSocket={data / part}.sock" for part in ("filer", "s3")]
    command += [f"{name}={port}" for name, port in ports.items()]
    with (data / "log").open("w") as log:
        server = subprocess.Popen(command, stdout=log, stderr=log, cwd=data, env=ACCOUNT)
    # SeaweedFS also shows its buckets as folders, through which the test makes one and looks inside it.
    bucket = f"http://127.0.0.1:{ports['-filer.port']}/buckets/files"

    def is_ready():
        assert server.poll() is None, (data / "log").read_text()
        with suppress(httpx.TransportError):
            httpx.get(f"http://127.0.0.1:{ports['-s3.port']}")
            return httpx.post(f"{bucket}/").is_success
        return False

    try:
        await until(is_ready)
        yield f"http://127.0.0.1:{ports['-s3.port']}", bucket
    finally:
        server.kill()
        server.wait()


@pytest.mark.slow
async def test_a_real_s3_server(s3, keys, monkeypatch):
    endpoint, bucket = s3
    access = {**ACCOUNT, "AWS_ENDPOINT_URL": endpoint, "AWS_ALLOW_HTTP": "true"}
    for name, value in {**access, "WAYLINE_BLOB_URL": "s3://files/team/blobs"}.items():
        monkeypatch.setenv(name, value)
    for content in (b"", DATA, DATA * 9):
        blob = await Blob.aput(content)
        assert await blob.aread() == content
    address = blob.url.replace("s3://files", bucket)
    assert (httpx.get(address).raise_for_status().content == content) == (not keys)

    httpx.put(address, content=b"other").raise_for_status()
    with pytest.raises(Invalid, match="does not match"):
        blob.read()
    httpx.delete(address).raise_for_status()
    with pytest.raises(NotFound, match="is not there"):
        blob.read()

    monkeypatch.setenv("WAYLINE_BLOB_URL", "s3://files/other")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(PermissionError, match="Check the bucket"):
        Blob.put(b"x")
