import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from wayline.local import LocalError, conda, jars, pins
from wayline.local.cache import cached


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WAYLINE_CACHE_DIR", str(tmp_path))


def test_a_jar_with_the_wrong_hash_is_refused(tmp_path, monkeypatch):
    coordinate = next(name for name in pins.read("kafka") if ":slf4j-api:" in name)
    monkeypatch.setattr(pins, "read", lambda name: {coordinate: "0" * 64})
    with pytest.raises(LocalError, match="does not match its pinned SHA-256"):
        jars.kafka_jars(print)
    assert not [*tmp_path.glob("*/*.jar"), *tmp_path.glob("*/.complete")]


def test_a_package_with_the_wrong_hash_is_refused(tmp_path, monkeypatch):
    package = next(name for name in pins.read("postgres-linux-64") if "/libzlib-" in name)
    monkeypatch.setattr(pins, "exists", lambda name: True)
    monkeypatch.setattr(pins, "read", lambda name: {package: "0" * 64})
    with pytest.raises(LocalError, match="hash mismatch"):
        conda.installed("Postgres", print)
    assert not [*tmp_path.glob("*/lib"), *tmp_path.glob("*/.complete")]


def test_an_interrupted_fetch_is_made_again_from_nothing():
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("Thing", 1, interrupted, print)
    folder = cached("Thing", 1, lambda folder: (folder / "whole").touch(), print)
    assert {path.name for path in folder.iterdir()} == {"whole", ".complete"}


def test_two_fetches_at_once_download_once():
    other_is_waiting = threading.Event()
    fetched = []

    def fetch(folder):
        assert other_is_waiting.wait(30)
        fetched.append(folder)

    def report(message):
        if message.startswith("Waiting"):
            other_is_waiting.set()

    with ThreadPoolExecutor(2) as pool:
        folders = list(pool.map(lambda _: cached("Thing", 1, fetch, report), range(2)))
    assert folders == fetched * 2
