"""A task's trace: one span for its submission, below the caller's, and below that one for each run of a step."""

import asyncio
import contextvars
import hashlib
import os
from collections.abc import Sequence
from functools import partial
from typing import Any

from opentelemetry import context, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, SpanKind, StatusCode, TraceFlags

from wayline.core.claim import Claim
from wayline.core.commands import Command, Fork, Submit
from wayline.core.events import Event
from wayline.ids import traceparent_of
from wayline.telemetry.tally import ENDINGS

_QUEUE_SPANS = 32_768
"""The SDK's 2,048 would drop most of the spans of one full batch of tasks."""


class Attempt:
    """The span of one run, from its claim until Postgres has taken its outcome."""

    __slots__ = ("_private", "_span", "context")

    def __init__(self, span: Span, private: bool) -> None:
        self._span = span
        self._private = private
        self.context = contextvars.copy_context()
        """The span is current in here."""
        self.context.run(context.attach, trace.set_span_in_context(span))

    def end(self, event: Event | None) -> None:
        """With no event, the run had lost its lease."""
        span = self._span
        if event is None:
            span.set_attribute("wayline.outcome", "lost")
        elif span.is_recording():
            span.set_attributes({"wayline.outcome": ENDINGS.get(event.type, event.type), "wayline.worker": event.by})
            if fault := event.error:
                span.set_attribute("error.type", fault.kind if self._private else fault.type)
                span.set_status(StatusCode.ERROR, None if self._private else fault.message)
        span.end()


class Spans:
    def __init__(self, private: bool) -> None:
        self._private = private
        # An app that has set up OpenTelemetry itself keeps its own exporters.
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            trace.set_tracer_provider(_provider())
        self._provider = trace.get_tracer_provider()
        self._tracer = self._provider.get_tracer("wayline")

    def flush(self) -> None:
        """Blocks."""
        if flush := getattr(self._provider, "force_flush", None):
            flush()

    def submitting(self, commands: Sequence[Command], stored: asyncio.Future[Any]) -> None:
        """Give each new task a span that lasts until it is stored, and that becomes its `traceparent`."""
        spans = []
        for command in commands:
            if isinstance(command, Submit | Fork):
                name = f"submit {command.plan.agent.partition('@')[0]}" if isinstance(command, Submit) else "fork"
                parent = _below(command.traceparent) if command.traceparent else context.Context()
                spans.append(self._tracer.start_span(name, parent, SpanKind.PRODUCER, {"wayline.task": command.task}))
                command.traceparent = traceparent_of(spans[-1]) or command.traceparent
        if spans:
            stored.add_done_callback(partial(_end_all, spans))

    def attempt(self, claim: Claim) -> Attempt:
        step = claim.step
        attributes: dict[str, str | float] = {
            "wayline.task": claim.task,
            "wayline.agent": step.agent,
            "wayline.step": step.number,
            "wayline.attempt": step.attempt,
            "wayline.queued_ms": round(max(claim.since - step.ready_at, 0.0) * 1000, 3),
        }
        parent = _below(claim.traceparent or self._stand_in(claim.task))
        span = self._tracer.start_span(f"step {step.agent}", parent, SpanKind.CONSUMER, attributes)
        return Attempt(span, self._private)

    def _stand_in(self, task: str) -> str:
        """For a task that was submitted while tracing was off: a parent that every worker derives alike."""
        digest = hashlib.sha256(task.encode()).hexdigest()
        sampler = getattr(self._provider, "sampler", ALWAYS_ON)
        sampled = sampler.should_sample(context.Context(), int(digest[:32], 16), "").decision.is_sampled()
        return f"00-{digest[:32]}-{digest[32:48]}-{sampled:02x}"


def _provider() -> TracerProvider:
    resource = Resource.create()
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "wayline"}))
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    queue = None if os.environ.get("OTEL_BSP_MAX_QUEUE_SIZE") else _QUEUE_SPANS
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), max_queue_size=queue))
    return provider


def _below(traceparent: str) -> context.Context:
    _, trace_id, span_id, flags = (int(part, 16) for part in traceparent.split("-"))
    parent = SpanContext(trace_id, span_id, is_remote=True, trace_flags=TraceFlags(flags))
    return trace.set_span_in_context(NonRecordingSpan(parent), context.Context())


def _end_all(spans: list[Span], stored: asyncio.Future[Any]) -> None:
    error = None if stored.cancelled() else stored.exception()
    for span in spans:
        if error:
            span.set_attribute("error.type", type(error).__name__)
            span.set_status(StatusCode.ERROR)
        span.end()
