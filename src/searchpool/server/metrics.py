"""Prometheus metrics. No label takes a value that a caller chooses."""

import os
from collections import Counter as Tally
from collections.abc import Callable, Iterator
from functools import cache
from typing import get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from searchpool.models import KeyState, PoolStatus
from searchpool.pool.request import AttemptRecord

WORKERS_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""If this is set when a process starts, it counts in files there, and a scrape adds them up."""

_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 32)


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]  # Workers have none either.
        self._registry = CollectorRegistry()
        # Each `labels` is cached, because finding a series costs more than counting in it.
        self._requests = self._counter("requests", "HTTP requests.", "route", "status")
        self._request_seconds = self._histogram("request", "Time to answer.", "route")
        self._attempts = self._counter("attempts", "Calls to vendors.", "provider", "code")
        self._attempt_seconds = self._histogram("attempt", "Time that vendors took.", "provider")
        self._searches = self._counter("searches", "Searches, by how they ended.", "outcome")

    def requested(self, route: str, status: int, seconds: float) -> None:
        self._requests(route, status).inc()
        self._request_seconds(route).observe(seconds)

    def attempted(self, record: AttemptRecord) -> None:
        self._attempts(record.provider, record.outcome.code.value).inc()
        self._attempt_seconds(record.provider).observe(record.seconds)

    def searched(self, outcome: str) -> None:
        self._searches(outcome).inc()

    def scrape(self, status: PoolStatus) -> bytes:
        counts = self._registry
        if WORKERS_FOLDER in os.environ:
            MultiProcessCollector(counts := CollectorRegistry())  # type: ignore[no-untyped-call]
        return generate_latest(counts) + generate_latest(_PoolGauges(status))

    def _counter(self, name: str, meaning: str, *labels: str) -> Callable[..., Counter]:
        return cache(Counter(f"searchpool_{name}", meaning, labels, registry=self._registry).labels)

    def _histogram(self, name: str, meaning: str, label: str) -> Callable[..., Histogram]:
        name = f"searchpool_{name}_seconds"
        return cache(
            Histogram(name, meaning, [label], registry=self._registry, buckets=_SECONDS).labels
        )


class _PoolGauges(Collector):
    def __init__(self, status: PoolStatus) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        working = self._status.working
        yield GaugeMetricFamily("searchpool_working", "1 if search is working.", working)
        keys = GaugeMetricFamily("searchpool_keys", "Keys by state.", labels=["provider", "state"])
        left = GaugeMetricFamily("searchpool_credits_left", "Where known.", labels=["provider"])
        for provider in self._status.providers:
            states = Tally(key.state for key in provider.keys)
            for state in get_args(KeyState):
                keys.add_metric([provider.name, state], states[state])
            if provider.quota and provider.quota.left is not None:
                left.add_metric([provider.name], provider.quota.left)
        yield keys
        yield left
