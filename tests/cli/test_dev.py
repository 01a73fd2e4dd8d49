"""`wayline dev`, `wayline demo` and `wayline migrate`, as processes."""

import json
import os
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from dotenv import dotenv_values

from tests.servers import data_folder
from tests.stack import Process, until
from wayline import WaylineError
from wayline.agents.loading import app_folder, load_app
from wayline.demo.pipeline import Change, merge, performance, security, style
from wayline.local.processes import is_alive

APP = """
from wayline import App
from words.greeting import WORD

app = App()

@app.agent
def greet(name: str):
    return f"{WORD} {name}"
"""


def project(folder):
    (folder / "words").mkdir()
    (folder / "words/greeting.py").write_text("WORD = 'hello'")
    (folder / "app.py").write_text(APP)


def family(process):
    return psutil.Process(process.popen.pid).children(recursive=True)


async def test_dev_reloads_outlasts_a_broken_app_and_takes_its_worker_along(stack, tmp_path, monkeypatch):
    project(tmp_path)
    monkeypatch.chdir(tmp_path)
    subprocess.run(["git", "init", "--quiet"], check=True)
    dev = stack.spawn("dev", "app.py", "--port", 0)
    url = (await dev.says(r"Dashboard +(\S+)/ui"))[1]
    env = tmp_path / ".wayline/env"
    assert stat.S_IMODE(env.stat().st_mode) == 0o600
    assert dotenv_values(env)["WAYLINE_BLOB_URL"] == (tmp_path / ".wayline/blobs").as_uri()
    assert b".wayline" not in subprocess.check_output(["git", "status", "--porcelain"])
    assert (await stack.command("submit", "greet", "you", "--wait")).stdout == "hello you\n"

    Path("words/greeting.py").write_text("WORD = missing")
    await dev.says(r"(?s)greeting.py\", line 1.*NameError.*Waiting for the code to change")
    Path("words/greeting.py").write_text("WORD = 'howdy'")
    assert (await stack.client(url).run("greet", "you")).result == "howdy you"
    assert "Traceback" not in dev.log.read_text()

    [worker] = family(dev)
    dev.kill()
    await until(lambda: not is_alive(worker))


async def test_dev_brings_its_own_servers_and_leaves_no_process_behind(stack, tmp_path):
    project(tmp_path)
    env = {name: value for name, value in os.environ.items() if not name.startswith("WAYLINE_") or "CACHE" in name}
    with data_folder() as folder:
        # Under nohup, it would inherit the order to ignore this signal.
        inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)
        dev = Process(["dev", tmp_path / "app.py", "--data-dir", folder / "data", "--port", 0], env, tmp_path / "log")
        signal.signal(signal.SIGHUP, inherited)
        try:
            url = (await dev.says(r"API +(http\S+)"))[1]
            assert (await stack.client(url).run("greet", "you")).result == "hello you"
            children = family(dev)
            assert {"java", "postgres"} <= {child.name() for child in children}
        finally:
            dev.popen.send_signal(signal.SIGHUP)
            code = await dev.ended()
        assert (code, list(filter(is_alive, children))) == (0, [])


async def test_dev_names_what_stops_it_from_starting(stack, tmp_path):
    (tmp_path / "typo.py").write_text("def broken(:\n")
    (tmp_path / "needy.py").write_text("import not_installed\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, settings, message in [
            (["typo.py"], {}, "SyntaxError"),
            (["needy.py", "--port", 0], {}, "No module named 'not_installed'"),
            (["--port", taken.getsockname()[1]], {}, "is in use"),
            ([], {"database_url": ""}, "WAYLINE_DATABASE_URL is not"),
        ]:
            done = await stack.command("dev", *arguments, **settings)
            assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr, done.stderr


def test_an_app_loads_however_it_was_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    file = tmp_path / "My App.PY"
    file.write_bytes(b"\xef\xbb\xbffrom wayline import App\r\n\r\npipeline = App(window=7)\r\n")
    assert (app_folder(str(file)), load_app(f"{file}:pipeline").limits.window) == (tmp_path, 7)
    with pytest.raises(WaylineError, match="Did you mean 'pipeline'"):
        load_app(f"{file}:pipelin")


async def test_the_demo_reviews_the_files_that_it_is_given(stack, tmp_path, monkeypatch):
    (tmp_path / "ruff.toml").write_text('[lint.per-file-ignores]\n"*" = ["ALL"]')
    monkeypatch.setenv("RUFF_OUTPUT_FILE", str(tmp_path / "elsewhere"))
    (tmp_path / "code.py").write_bytes(b"\xef\xbb\xbfimport os\r\n\r\neval(input())\r\n")
    (tmp_path / "half.py").write_text("x = = 1\n")
    done = await stack.command("demo", ".", "--json")
    found = [(f["reviewer"], f["file"], f["line"]) for f in json.loads(done.stdout)["result"]["findings"]]
    assert found == [("syntax", "half.py", 1), ("security", "code.py", 3), ("style", "code.py", 1)]

    shown = (await stack.command("demo")).stdout
    for expected in ("security, performance, style  merge", "S608", "PERF401", "B006", "Verdict: changes requested"):
        assert expected in shown


async def test_clean_code_is_approved():
    change = Change(files={"../odd name": "print('hello')\n"})
    verdict = await merge.function([reviewer.function(change) for reviewer in (security, performance, style)])
    assert (verdict.verdict, verdict.findings) == ("approved", [])


async def test_migrate_makes_or_prints_the_inboxes(stack):
    printed = await stack.command("migrate", "--print", "--agents", "a,b", database_url="", replication_factor=1)
    assert f"--topic {stack.namespace}.inbox.b --partitions 2 --replication-factor 1" in printed.stdout
    assert f"--group {stack.namespace}. --operation Read" in printed.stdout
    assert (await stack.command("migrate", "--agents", "a,b")).returncode == 0
    assert stack.records("inbox.b") == []
