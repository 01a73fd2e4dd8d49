"""Turns tracing on if OpenTelemetry's own variables name an endpoint. Otherwise none of it is imported."""

import asyncio
import logging
import os
import re
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wayline.telemetry.spans import Spans

_log = logging.getLogger("wayline")
_FLUSH_SECONDS = 5


@asynccontextmanager
async def exporting(*, private: bool) -> AsyncIterator["Spans | None"]:
    """With `private`, spans say nothing that encryption hides in the stores."""
    if not _wanted():
        yield None
        return
    from wayline.telemetry.spans import Spans

    spans = Spans(private)
    try:
        yield spans
    finally:
        # The exporter retries each batch, so a receiver that is away would hold up the shut-down.
        flushing = threading.Thread(target=spans.flush, name="wayline-spans", daemon=True)
        flushing.start()
        await asyncio.to_thread(flushing.join, _FLUSH_SECONDS)


def _wanted() -> bool:
    """Platforms set these variables for every program, so one that does not suit is no reason not to start."""
    endpoint = _option("ENDPOINT")
    if not endpoint or _variable("OTEL_SDK_DISABLED") == "true" or _variable("OTEL_TRACES_EXPORTER") == "none":
        return False
    if not re.fullmatch(r"https?://[^@/\s]+(/\S*)?", endpoint):
        cause = "Write OTEL_EXPORTER_OTLP_ENDPOINT as http://host:4318, with any login in OTEL_EXPORTER_OTLP_HEADERS"
    elif _option("PROTOCOL") not in ("", "http/protobuf"):
        cause = "Set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, and the endpoint to the receiver's HTTP port"
    elif not _installed():
        cause = "Install Wayline with its `otel` extra"
    else:
        return True
    _log.warning("An OTLP endpoint is set, but no traces will be sent. %s.", cause)
    return False


def _installed() -> bool:
    try:
        return all(map(find_spec, ("opentelemetry.sdk.trace", "opentelemetry.exporter.otlp.proto.http")))
    except ModuleNotFoundError:
        return False


def _option(name: str) -> str:
    return _variable(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or _variable(f"OTEL_EXPORTER_OTLP_{name}")


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip().lower()
