"""The commands that use the API, on real servers."""

import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.app import broken
from tests.stack import until
from wayline.cli import batches
from wayline.cli.reading import print_events
from wayline.core.events import read_event
from wayline.core.timeline import timeline

HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b31m[bold red]x[/]\u202e\r"


@pytest.mark.parametrize(
    ("arguments", "content", "expected"),
    [
        (['{"a": [1, 2.5]}'], b"", {"a": [1, 2.5]}),
        (["plain words"], b"", "plain words"),
        (["--text", "[draft] @x"], b"", "[draft] @x"),
        (["@in.JSON"], b'\xef\xbb\xbf{\r\n"a": "\xc3\xa9"}\r\n\r\n', {"a": "é"}),
        (["--file", "in.JSON"], '{"a": "é"}'.encode("utf-16"), {"a": "é"}),
        (["@in.txt"], b"[1]\r\n[2]\r\n", "[1]\n[2]\n"),
        (["-"], b"from a pipe\n", "from a pipe"),
    ],
)
async def test_an_input_arrives_as_it_was_meant(cli, arguments, content, expected):
    for name in ("in.JSON", "in.txt"):
        Path(name).write_bytes(content)
    done = await cli("submit", "echo", *arguments, "--wait", "--json", input=content)
    assert json.loads(done.stdout)["result"] == expected


async def test_a_number_is_text_to_an_agent_that_takes_only_text(cli):
    assert (await cli("submit", "shout", "1e3", "--wait")).stdout == "1E3\n"


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["submit", "echo", '{"a": 1,}'], 1, "is not JSON.*column.*--text"),
        (["submit", "echo", "@missing.json"], 1, "missing.json cannot be read"),
        (["submit", "echo", "@latin.txt"], 1, "latin.txt, line 2, is not UTF-8"),
        (["submit", "echo", "latin.txt"], 1, "Write @latin.txt"),
        (["submit", "ecko", "1"], 1, "Did you mean 'echo'"),
        (["submit", "order", '{"item": "x", "count": "many"}'], 1, r"input\.count does not fit"),
        (["submit", "echo", "1", "--id", "a/b"], 1, "cannot be an id"),
        (["submit", "echo", "1", "--delay", "soon"], 2, "like 30s"),
        (["submit", "echo", "1", "--max-cost", "nan"], 2, "not an amount"),
        (["submit", "echo"], 2, "Give one input"),
        (["status", "nobody"], 1, "no task 'nobody'"),
        (["retry"], 2, "Give a task's id"),
        (["stauts"], 2, "Did you mean 'status'"),
    ],
)
async def test_bad_input_gets_one_message_and_stores_nothing(cli, shared_stack, arguments, code, message):
    Path("latin.txt").write_bytes(b"ok\ncaf\xe9")
    before = shared_stack.sql("SELECT count(*) FROM tasks")
    refused = await cli(*arguments, code=code)
    assert re.search(message, refused.stderr) and not refused.stdout
    assert shared_stack.sql("SELECT count(*) FROM tasks") == before


async def test_a_file_of_lines_is_taken_whole_or_not_at_all(cli, shared_stack, monkeypatch):
    monkeypatch.setattr(batches, "_BATCH_TASKS", 2)
    good = "\ufeff" + "".join(f'{{"item": "a\u2028b", "count": {n}}}\r\n\r\n' for n in range(5))
    for bad, message in [('{"item": "x"}', "line 11: input does not fit"), ('{"item": ', "line 11, is not JSON")]:
        Path("orders.jsonl").write_text(good + bad, "utf-8")
        assert message in (await cli("submit", "order", "@orders.jsonl", "--id", "o", code=1)).stderr
        assert shared_stack.sql("SELECT id FROM tasks WHERE id ~ '^o-'") == []
    Path("orders.jsonl").write_text(good, "utf-8")
    for _ in range(2):
        done = await cli("submit", "order", "@orders.jsonl", "--id", "o", "--wait")
        assert done.stdout.splitlines() == [f"o-{n + 1}\tcompleted\t{n}" for n in range(5)]
    listed = json.loads((await cli("tasks", "--agent", "order", "--since", "1h", "-n", 3, "--json")).stdout)
    assert (len(listed["tasks"]), listed["more"]) == (3, True)
    assert len((await cli("tasks", "--agent", "order", "-n", 0)).stdout.splitlines()) == 6


async def test_status_shows_every_message_and_attempt(cli, api):
    assert (await cli("submit", "writer", "moon", "--id", "w", "--wait")).stdout == "MOON 4\n"
    shown = (await cli("status", "w")).stdout
    for row in [
        r"4 messages · .* queued · .* running",
        r"1  client +writer .*█.*→ shout, flaky",
        r"3  writer +flaky .*attempt 1: TimeoutError: no reply\n .*█.*\"4\"",
        r'4  shout, flaky +editor .*"MOON 4"',
    ]:
        assert re.search(row, shown), shown
    assert "recorded measure = 4" in (await cli("status", "w", "--step", 3)).stdout
    assert json.loads((await cli("status", "w", "--step", 1, "--json")).stdout)["output"] is None

    events = (await cli("events", "w", "--follow", "--json")).stdout.splitlines()
    steps = timeline(read_event(line.encode()) for line in events).steps
    assert (json.loads(bytes(steps[4].input)), steps[4].after, steps[1].sent) == (["MOON", "4"], [2, 3], [2, 3])
    assert [(attempt.ending, len(attempt.calls)) for attempt in steps[3].attempts] == [("retried", 1), ("settled", 0)]
    summary = (await api.get("w")).summary
    assert sum(step.running_seconds for step in steps.values()) == pytest.approx(summary.running_seconds)
    assert sum(step.queued_seconds for step in steps.values()) == pytest.approx(summary.queued_seconds)
    assert len((await cli("events", "w")).stdout.splitlines()) == len(events)

    assert (await cli("fork", "w", 4, "--input", '["a", "b"]', "--wait")).stdout == "a b\n"
    await cli("delete", "w")
    await cli("status", "w", code=1)


async def test_a_long_task_is_abridged_and_safe_to_pipe_into_head(cli, shared_stack):
    await cli("submit", "fan", 1200, "--id", "wide", "--wait")
    assert "1,172 steps not shown" in (await cli("status", "wide")).stdout
    command = f"'{sys.executable}' -m wayline status wide --all | head -1"
    piped = await asyncio.to_thread(subprocess.run, command, shell=True, capture_output=True, text=True)
    assert piped.stdout.startswith("wide  completed") and piped.stderr == ""


async def test_a_running_task_is_shown_on_its_worker_and_can_be_cancelled(cli, api):
    await cli("submit", "sleeper", 600, "--id", "slow")

    async def running():
        return (await api.get("slow")).steps[0].worker

    worker = await until(running)
    assert f"running on {worker}" in (await cli("status", "slow")).stdout
    await cli("cancel", "slow")
    assert "cancelled" in (await cli("status", "slow", "--wait", code=3)).stdout


async def test_questions_and_messages(cli):
    assert "wayline answer q --step 2" in (await cli("submit", "curious", "null", "--id", "q", "--wait", code=4)).stderr
    assert '3: "Title?"' in (await cli("answer", "q", "yes", code=1)).stderr
    assert "does not fit" in (await cli("answer", "q", 2, "perhaps", code=1)).stderr
    await cli("answer", "q", 2, "Yes")
    await cli("answer", "q", "1984")
    assert json.loads((await cli("send", "q", '{"n": 1}', "--wait")).stdout) == [True, "1984", {"n": 1}]
    assert "no open question" in (await cli("answer", "q", "no", code=1)).stderr


async def test_retry_takes_one_task_or_all_that_match(cli, api):
    broken.update(["Disk full", "quota"])
    for id, cause in [("f1", "Disk full"), ("f2", "Disk full"), ("f3", "quota")]:
        assert cause in (await cli("submit", "fragile", cause, "--id", id, "--wait", code=3)).stderr
    broken.clear()
    assert "Would retry 3 tasks" in (await cli("retry", "--agent", "fragile", "--dry-run")).stdout
    assert "Retried 0 tasks" in (await cli("retry", "--since", "2999-01-01")).stdout
    assert "Retried 2 tasks" in (await cli("retry", "--error", "disk", "--since", "1h")).stdout
    assert [(await api.wait(id)).status for id in ("f1", "f2", "f3")] == ["completed", "completed", "failed"]
    assert (await cli("retry", "f3", "--wait")).stdout == "mended\n"


async def test_budget_delay_and_deadline(cli, api):
    await cli("submit", "spender", 3, "--id", "b", "--max-tokens", 150, "--max-cost", 9, "--wait", code=4)
    assert "200 tokens, cost 1" in (await cli("status", "b")).stdout
    assert re.search(r"tokens .* 1,000\ncost .* 9\n", (await cli("budget", "b", "--tokens", 1000)).stdout)
    assert (await api.wait("b")).result == "spent"
    late = await cli("submit", "echo", 1, "--delay", "1h", "--deadline", "50ms", "--wait", code=3)
    assert "Timeout" in late.stderr


async def test_users_text_cannot_drive_the_terminal(cli):
    broken.add(HOSTILE)
    runs = [
        await cli("submit", "echo", HOSTILE, "--id", "[red]h", "--wait", color=True),
        await cli("submit", "fragile", HOSTILE, "--id", "h2", "--wait", code=3, color=True),
        await cli("submit", "echo", f"@{HOSTILE}", code=1, color=True),
        await cli("tasks", color=True),
    ]
    for id in ("[red]h", "h2"):
        for command in (["status", id], ["status", id, "--step", 1], ["status", id, "--json"], ["events", id]):
            runs.append(await cli(*command, color=True))
    for run in runs:
        assert "[bold red]x[/]" in run.output
        assert not re.search("[\x1b\x07\x9b\u202e\r]", re.sub(r"\x1b\[\d+m", "", run.output))
    assert json.loads((await cli("status", "[red]h", "--json")).stdout)["result"] == HOSTILE
    await cli("cancel", "h2")


def test_streamed_text_is_printed_as_it_comes(capsys):
    def items():
        yield {"type": "chunk", "step": 1, "attempt": 1, "chunk": "Once "}
        assert capsys.readouterr().out.endswith("step 1, attempt 1: Once ")
        yield {"type": "chunk", "step": 1, "attempt": 1, "chunk": "upon\x1b"}
        yield {"type": "step_settled", "seq": 2, "at": 0, "step": 1}

    print_events(items())
    assert capsys.readouterr().out.startswith("upon\\u001b\n   2 ")


@pytest.mark.parametrize("arguments", [["--help"], ["status", "light?#%"]])
async def test_short_commands_import_nothing_heavy(cli, arguments):
    await cli("submit", "echo", 1, "--id", "light?#%")
    command = [sys.executable, "-X", "importtime", "-m", "wayline", *arguments]
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
    imported = set(re.findall(r"\| +([\w.]+)$", done.stderr, re.MULTILINE))
    heavy = {"pydantic", "fastapi", "sqlalchemy", "confluent_kafka", "psycopg", "rich.console", "aiohttp"}
    assert done.returncode == 0 and "click" in imported and not imported & heavy
