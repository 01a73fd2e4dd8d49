"""Prometheus's text format, and the metrics that every process has."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from wayline.telemetry.tally import BOUNDS_MS, ENDINGS, Tally

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_BUCKETS = [*(str(float(bound)) for bound in BOUNDS_MS), "+Inf"]

Series = Mapping[Any, float]
"""Values by their label, or by a tuple of their labels."""


class _Page(Collector):
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        return self._metrics


def page(tally: Tally, more: Iterable[Metric]) -> bytes:
    return generate_latest(_Page([*_counted(tally), *more, *ProcessCollector(registry=None).collect()]))


def counter(name: str, meaning: str, labels: str, series: Series) -> Metric:
    return _filled(CounterMetricFamily(name, meaning, labels=labels.split()), series)


def gauge(name: str, meaning: str, labels: str, series: Series) -> Metric:
    return _filled(GaugeMetricFamily(name, meaning, labels=labels.split()), series)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, series: Series) -> Metric:
    for labels, value in series.items():
        family.add_metric([labels] if isinstance(labels, str) else labels, value)
    return family


def _counted(tally: Tally) -> Iterator[Metric]:
    agents = tally.agents.items()
    latency = HistogramMetricFamily(
        "agent_message_latency_ms",
        "Milliseconds from a step being ready to its claim (inbound), and from its claim to its outcome (outbound).",
        labels=["agent", "direction"],
    )
    for name, agent in agents:
        for direction, counts, seconds in (
            ("inbound", agent.queued, agent.queued_seconds),
            ("outbound", agent.ran, agent.ran_seconds),
        ):
            latency.add_metric([name, direction], list(zip(_BUCKETS, accumulate(counts), strict=True)), seconds * 1000)
    yield latency
    endings = {(name, ENDINGS[type]): count for name, agent in agents for type, count in agent.endings.items()}
    yield counter("agent_message_rate_total", "Runs of steps, by how they ended.", "agent status", endings)
    yield counter("wayline_tasks_total", "Tasks that were submitted, or reached an end.", "status", tally.tasks)
    yield counter("wayline_tokens_total", "Tokens spent.", "agent", {name: agent.tokens for name, agent in agents})
    yield counter("wayline_cost_total", "Cost spent.", "agent", {name: agent.cost for name, agent in agents})
