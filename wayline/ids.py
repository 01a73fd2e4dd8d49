"""Ids for tasks that were given none, and the ids of the current trace."""

import os
import sys
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opentelemetry.trace import Span


def new_id() -> str:
    """Ids made close in time sort close together, which keeps the newest part of each index in memory."""
    return f"{time.time_ns() // 1_000_000:012x}{os.urandom(8).hex()}"


def current_traceparent() -> str:
    """The W3C context of the current OpenTelemetry span, if any. A program that has not imported it has no span."""
    trace = sys.modules.get("opentelemetry.trace")
    # Another thread may be halfway through that import.
    return traceparent_of(trace.get_current_span()) if trace and hasattr(trace, "get_current_span") else ""


def traceparent_of(span: "Span") -> str:
    context = span.get_span_context()
    return f"00-{context.trace_id:032x}-{context.span_id:016x}-{context.trace_flags:02x}" if context.is_valid else ""
