"""The gateway's log and its Prometheus metrics. No label takes a value that a caller chooses."""

import asyncio
import datetime
import json
import logging
import logging.handlers
import os
from collections import Counter as Tally
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache
from pathlib import Path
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

from searchpool.config.live import LiveConfig
from searchpool.messages import redact
from searchpool.models import KeyState, PoolStatus
from searchpool.pool.request import AttemptRecord

WORKERS_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""If this is set when a process starts, it counts in files there, and a scrape adds them up."""

LOG_FILE_BYTES = 1024 * 1024
_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 32)


request_id: ContextVar[str] = ContextVar("request_id", default="")
"""The id of the request being served, for the `X-Request-Id` header and each line of the log."""

log = logging.getLogger("searchpool.attempts")


def start_logging(live: LiveConfig, file: Path | None) -> None:
    """Log to standard error, or to `file`, of which one older copy is kept."""
    handler: logging.Handler = logging.StreamHandler()
    if file:
        handler = logging.handlers.RotatingFileHandler(
            file, maxBytes=LOG_FILE_BYTES, backupCount=1, encoding="utf-8", delay=True
        )
    handler.setFormatter(_Lines(live))
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("searchpool").setLevel(logging.INFO)


class AttemptLog:
    """Writes the attempts of one turn of the event loop together, since each log call is slow."""

    def __init__(self) -> None:
        self._attempts: list[tuple[str, AttemptRecord]] = []

    def add(self, record: AttemptRecord) -> None:
        if not self._attempts:
            asyncio.get_running_loop().call_soon(self._write)
        self._attempts.append((request_id.get(), record))

    def _write(self) -> None:
        attempts, self._attempts = self._attempts, []
        log.info("", extra={"attempts": attempts})


class _Lines(logging.Formatter):
    def __init__(self, live: LiveConfig) -> None:
        super().__init__()
        self._live = live
        self._as_json = live.current().config.server.log_format == "json"

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.datetime.fromtimestamp(record.created, datetime.UTC)
        start = {"time": moment.isoformat(timespec="milliseconds"), "level": record.levelname}
        if attempts := getattr(record, "attempts", None):
            return "\n".join([self._line(start, id_, a.log_line, a) for id_, a in attempts])
        message = record.getMessage()
        if record.exc_info:
            trace = f"{message}\n{self.formatException(record.exc_info)}"
            message = redact(trace, self._live.current().secrets)
        return self._line(start, request_id.get(), message)

    def _line(
        self, start: dict[str, str], this_id: str, message: str, a: AttemptRecord | None = None
    ) -> str:
        line = start | {"request_id": this_id} if this_id else start
        if not self._as_json:
            return " ".join([*line.values(), message])
        call = a and {
            "provider": a.provider,
            "key_id": a.key_id,
            "code": a.outcome.code,
            "ms": a.ms,
            "client": a.caller,
        }
        return json.dumps({**line, "message": message, **(call or {})}, ensure_ascii=False)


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
        status = self._status
        yield GaugeMetricFamily("searchpool_may_bill", "1 if a key would pay.", status.may_bill)
        yield GaugeMetricFamily(
            "searchpool_free_searches_low", "1 if they are running low.", status.free_searches_low
        )
        if status.free_searches_left is not None:
            yield GaugeMetricFamily(
                "searchpool_free_searches_left", "If they have a limit.", status.free_searches_left
            )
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
