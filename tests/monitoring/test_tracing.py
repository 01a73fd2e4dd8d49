"""Traces as a real OTLP receiver gets them, and the log lines that point at them."""

import asyncio
import json
import re
import subprocess
import sys

import pytest
from opentelemetry import trace

from tests.monitoring.app import app
from tests.monitoring.programs import APP, collector, free_address, running
from tests.stack import until
from wayline import Client
from wayline.db.cipher import new_key
from wayline.telemetry import tracing

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


class Receiver:
    def __init__(self, log):
        self.log = log
        self.address = free_address()

    def spans(self):
        """Each span's fields and attributes, as the collector has printed them."""
        blocks = re.split(r"^Span #\d+$", self.log.read_text(), flags=re.MULTILINE)[1:]
        field = re.compile(r"^ +(?:-> )?([\w. ]+?) *: (?:\w+\((.*)\)|(.*))$", re.MULTILINE)
        return [{name: typed or plain for name, typed, plain in field.findall(block)} for block in blocks]

    async def of(self, trace_id, count):
        await until(lambda: sum(span.get("Trace ID") == trace_id for span in self.spans()) >= count)
        return [span for span in self.spans() if span.get("Trace ID") == trace_id]


@pytest.fixture
async def receiver(tmp_path):
    found = Receiver(tmp_path / "collector.log")
    ports = ["--otlp-http-endpoint", found.address, "--otlp-grpc-endpoint", free_address()]
    printing = ["--exporter", "blackhole", "--debug-log", "traces", "--debug-log-verbosity", "detailed"]
    with running(found.log, await asyncio.to_thread(collector), "start", *ports, *printing):
        await until(lambda: "Starting Rotel" in found.log.read_text())
        yield found


def export_to(receiver, monkeypatch, delay_ms):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://{receiver.address}")
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", str(delay_ms))


def as_caller():
    context = trace.SpanContext(int(TRACE, 16), int(CALLER, 16), is_remote=False, trace_flags=trace.TraceFlags(1))
    return trace.use_span(trace.NonRecordingSpan(context))


def edges(spans):
    names = {span["ID"]: span["Name"] for span in spans}
    return sorted((names.get(span["Parent ID"], span["Parent ID"]), span["Name"]) for span in spans)


async def test_a_task_that_crosses_two_workers_is_one_connected_trace(stack, receiver, monkeypatch):
    export_to(receiver, monkeypatch, 50)
    workers = (stack.spawn_worker(APP, "--agents", agent, log_format="") for agent in ("writer", "editor"))
    _, first, second = await asyncio.gather(stack.spawn_api(), *workers)
    with Client(stack.url) as client, as_caller():
        task = await asyncio.to_thread(client.run, "writer", "hello")
    assert (task.result, task.trace_id) == ("hello", TRACE)

    spans = await receiver.of(TRACE, 7)
    below_submit = [
        ("step editor", "proofread"),
        ("step editor", "proofread"),
        ("step writer", "draft"),
        ("submit writer", "step editor"),
        ("submit writer", "step editor"),
        ("submit writer", "step writer"),
    ]
    assert edges(spans) == [(CALLER, "submit writer"), *below_submit]
    runs = {(span["wayline.agent"], span["wayline.attempt"]): span for span in spans if "wayline.attempt" in span}
    assert {run: (span["wayline.worker"], span["wayline.outcome"]) for run, span in runs.items()} == {
        ("writer", "1"): (first.id, "succeeded"),
        ("editor", "1"): (second.id, "retried"),
        ("editor", "2"): (second.id, "succeeded"),
    }
    failed = runs["editor", "1"]
    assert (failed["error.type"], failed["Status message"]) == ("ConnectionError", "could not edit hello")

    lines = [line for line in map(json.loads, second.log.read_text().splitlines()) if line["logger"] == "shop"]
    assert [(line["task"], line["step"], line["agent"], line["trace_id"], line["span_id"]) for line in lines] == [
        (task.id, 2, "editor", TRACE, runs["editor", attempt]["ID"]) for attempt in "12"
    ]

    alone = await stack.client().run("writer", "no caller")
    assert edges(await receiver.of(alone.trace_id, 7)) == [("", "submit writer"), *below_submit]


async def test_spans_hide_what_is_encrypted_and_are_sent_at_shut_down(stack, receiver, monkeypatch):
    key = new_key()
    await stack.api(encryption_keys=key)
    export_to(receiver, monkeypatch, 600_000)
    worker = await stack.spawn_worker(APP, encryption_keys=key)
    task = await stack.client().run("writer", "marker")
    assert (task.result, task.trace_id) == ("marker", None)
    worker.popen.terminate()
    assert await worker.ended() == 0

    await until(lambda: len(receiver.spans()) == 6)
    assert len({span["Trace ID"] for span in receiver.spans()}) == 1
    assert [span["error.type"] for span in receiver.spans() if "error.type" in span] == ["transient"]
    assert not re.search("marker|ConnectionError", receiver.log.read_text())


async def test_with_tracing_off_only_the_callers_context_is_kept(stack):
    client = await stack.start(app)
    plain = await client.run("writer", "a")
    with as_caller():
        [batched] = await client.submit_many([{"agent": "writer", "input": "b"}])
        fork = await client.fork(plain.id, 1)
        opted_out = await client.submit("writer", "c", traceparent=None)
    assert [task.trace_id for task in (plain, batched, fork, opted_out)] == [None, TRACE, TRACE, None]


def test_neither_a_worker_nor_a_client_imports_opentelemetry():
    code = "import sys, wayline.client, wayline.agents.worker, wayline.telemetry.logs; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "wayline.client" in modules and not re.search("opentelemetry|prometheus", modules)


@pytest.mark.parametrize(
    ("endpoint", "protocol", "remedy"),
    [
        ("127.0.0.1:1", "", "as http://"),
        ("http://me:hunter2@127.0.0.1:1", "", "HEADERS"),
        ("", "grpc", "http/protobuf"),
    ],
)
async def test_an_unusable_endpoint_is_named_and_stops_nothing(endpoint, protocol, remedy, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint or f"http://{free_address()}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
    async with tracing.exporting(private=False) as spans:
        assert spans is None
    assert remedy in caplog.text and "hunter2" not in caplog.text
