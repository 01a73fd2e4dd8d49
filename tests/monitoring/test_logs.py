"""Users' text stays inside its record, in both formats."""

import io
import json
import logging
import re
import subprocess
import sys

import pytest

from tests.monitoring.app import app
from wayline import WaylineError
from wayline.settings import load_settings
from wayline.telemetry.logs import JsonFormatter, TextFormatter

FORGERY = 'x"}\n2030-01-01 00:00:00,000 ERROR wayline: forged\r{"level": "error"}\x1b[2J\u2028\x85\x0b'
TRACEPARENT = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"


@pytest.fixture
def logged(monkeypatch):
    streams = io.StringIO(), io.StringIO()
    handlers = [logging.StreamHandler(stream) for stream in streams]
    handlers[0].setFormatter(TextFormatter())
    handlers[1].setFormatter(JsonFormatter())
    monkeypatch.setattr(logging.getLogger("shop"), "handlers", handlers)
    return lambda: [stream.getvalue().splitlines() for stream in streams]


async def test_a_steps_own_log_call_names_the_step_and_forges_nothing(stack, logged):
    client = await stack.start(app)
    await client.run("editor", FORGERY, id="order-7", traceparent=TRACEPARENT)
    text, lines = logged()

    assert len([line for line in text if not line.startswith("  | ")]) == len(lines) == 2
    assert all(line.isprintable() for line in text + lines)
    assert "[task=order-7 step=1 agent=editor attempt=2 trace_id=4bf92f" in text[-1]
    last = json.loads(lines[-1])
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+\+00:00", last.pop("time"))
    assert last == {
        "level": "warning",
        "logger": "shop",
        "message": f"editing {FORGERY}",
        "task": "order-7",
        "step": 1,
        "agent": "editor",
        "attempt": 2,
        "trace_id": TRACEPARENT[3:35],
        "span_id": TRACEPARENT[36:52],
        "extra": {"task": "mine", "ratio": "nan"},
    }


def test_a_traceback_is_one_record_and_keeps_credentials_out(logged):
    try:
        try:
            load_settings(database_url="".join(["postgresql://me:hunter", "2@@db"]), kafka_bootstrap_servers="none")
        except WaylineError as error:
            raise ValueError(FORGERY + "\ud800") from error
    except ValueError:
        # Past the logger, as pytest's own handler would keep the surrogate and could not pass it between processes.
        record = logging.LogRecord("shop", logging.ERROR, __file__, 0, "failed", (), sys.exc_info())
        for handler in logging.getLogger("shop").handlers:
            handler.handle(record)
    text, [line] = logged()
    assert all(each.startswith("  | ") and each.isprintable() for each in text[1:])
    assert "WAYLINE_DATABASE_URL" in json.loads(line)["exception"] and "task" not in json.loads(line)
    assert "hunter2" not in "".join(text) + line


def test_the_settings_take_any_case_and_name_the_choices():
    stores = {"database_url": "postgresql://", "kafka_bootstrap_servers": "none"}
    settings = load_settings(**stores, log_format="JSON ", log_level="Debug")
    assert (settings.log_format, settings.log_level) == ("json", "debug")
    with pytest.raises(WaylineError, match=r"WAYLINE_LOG_FORMAT: .*'text' or 'json'"):
        load_settings(**stores, log_format="yaml")


def test_the_urls_that_an_agent_calls_are_not_logged():
    code = (
        "import httpx, logging; from wayline.telemetry.logs import configure; configure('json', 'info');"
        "transport = httpx.MockTransport(lambda request: httpx.Response(200));"
        "httpx.Client(transport=transport).get('http://localhost/?key=hunter2'); logging.info('called')"
    )
    logged = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr
    assert "called" in logged and "hunter2" not in logged
