"""Takes each `AttemptRecord` to all that read it.

The log, the metrics and whatever the next choice of a key depends on get it at once. The rest get
it at the next flush, so that no request waits for the store or for counting.
"""

import asyncio
import contextlib
import logging
from collections import defaultdict
from collections.abc import Callable

from searchpool.pool.accounting import Accounting
from searchpool.pool.health import KeyHealth
from searchpool.pool.history import POOL, Ending, History
from searchpool.pool.keys import PooledKey
from searchpool.pool.latency import Latencies
from searchpool.pool.records import AttemptRecord
from searchpool.state.ledger import Ledger

FLUSH_SECONDS = 0.25

Observer = Callable[[AttemptRecord], None]


def log_attempt(record: AttemptRecord) -> None:
    logging.getLogger("searchpool.attempts").info("%s", record.log_line)


class Recorder:
    def __init__(
        self,
        ledger: Ledger,
        accounting: Accounting,
        health: KeyHealth,
        latencies: Latencies,
        history: History,
        log: Observer,
    ) -> None:
        self.observers = [log]
        self._ledger = ledger
        self._accounting = accounting
        self._health = health
        self._latencies = latencies
        self._history = history
        self._records: list[AttemptRecord] = []
        self._endings: dict[str, float] = defaultdict(float)
        self._flusher: asyncio.Task[None] | None = None
        self._unsaved = False
        self._closing = asyncio.Event()

    async def add(self, key: PooledKey, record: AttemptRecord) -> None:
        for observe in self.observers:
            observe(record)
        self._records.append(record)
        self._accounting.add(key, record)
        self._latencies.add(key.group, record)
        self.flush_soon()
        await self._health.add(key, record)

    def search_ended(self, ending: Ending) -> None:
        self._endings[ending] += 1

    def flush_soon(self) -> None:
        self._unsaved = True
        if (self._flusher is None or self._flusher.done()) and not self._closing.is_set():
            self._flusher = asyncio.create_task(self._flush_while_needed())

    async def flush(self) -> None:
        self._unsaved = False
        records, self._records = self._records, []
        self._history.add(records)
        self._history.count(POOL, self._endings)
        self._endings.clear()
        self._accounting.fold()
        await self._ledger.flush()
        await self._latencies.flush()
        await self._health.flush()

    async def close(self) -> None:
        self._closing.set()
        if self._flusher:
            await self._flusher
        await self.flush()

    async def _flush_while_needed(self) -> None:
        while self._unsaved:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), FLUSH_SECONDS)
            await self.flush()
