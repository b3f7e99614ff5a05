"""Takes each `AttemptRecord` to all that read it.

The log, the metrics and whatever the next choice of a key depends on get it at once. The rest get
it at the next flush, so that no request waits for the store or for counting. A call's price is
counted and saved as it is sent, since the vendor bills it even if this process is then killed.
"""

import asyncio
import contextlib
import logging
from collections import defaultdict
from collections.abc import Callable

from searchpool.models import AttemptCode, Bill
from searchpool.pool.accounting import Accounting
from searchpool.pool.activity import Activity, calls
from searchpool.pool.balancer import Lease
from searchpool.pool.health import HealthTracker
from searchpool.pool.history import POOL, Ending, History
from searchpool.pool.keys import PooledKey
from searchpool.pool.latency import Latencies
from searchpool.pool.request import AttemptRecord
from searchpool.pool.spending import Spending
from searchpool.scheduling.health import Outcome
from searchpool.state.ledger import Ledger

FLUSH_SECONDS = 0.25
_SAVE_PAUSES = 0.002, 0.05
"""Between two saves of what was sent. The pause grows while calls keep leaving."""

Observer = Callable[[AttemptRecord], None]


def log_attempt(record: AttemptRecord) -> None:
    logging.getLogger("searchpool.attempts").info("%s", record.log_line)


class Recorder:
    def __init__(
        self,
        ledger: Ledger,
        accounting: Accounting,
        health: HealthTracker,
        latencies: Latencies,
        history: History,
        activity: Activity,
        spending: Spending,
        log: Observer,
    ) -> None:
        self.observers = [log]
        self._ledger = ledger
        self._accounting = accounting
        self._health = health
        self._latencies = latencies
        self._history = history
        self._activity = activity
        self._spending = spending
        self._endings: dict[str, float] = defaultdict(float)
        self._flusher: asyncio.Task[None] | None = None
        self._saver: asyncio.Task[None] | None = None
        self._sent_unsaved = False
        self._settling: set[asyncio.Task[None]] = set()
        self._unsaved = False
        self._closing = asyncio.Event()

    def note(self, record: AttemptRecord) -> None:
        """All that a call made with no key needs."""
        for observe in self.observers:
            observe(record)
        self._history.add(record)
        calls.get([]).append(record)
        self._spending.called(record)
        self.flush_soon()

    def sending(self, lease: Lease, client: str, expected: Bill, at: float) -> None:
        """Count what a call is expected to cost. `add` corrects that."""
        lease.counted = expected
        self._accounting.in_flight[lease] = lease.key, expected.credits
        self._count(lease, client, expected, at, 1)
        self._sent_unsaved = True
        if self._saver is None or self._saver.done():
            self._saver = asyncio.create_task(self._save_while_sending())

    async def add(self, lease: Lease, record: AttemptRecord) -> None:
        key, bill, sent_at = lease.key, record.bill, record.outcome.started_at
        self.note(record)
        self._accounting.in_flight.pop(lease, None)
        if bill != lease.counted:
            self._count(lease, record.caller, bill, sent_at, 1)
            if lease.counted:
                self._count(lease, record.caller, lease.counted, sent_at, -1)
        if record.dollars:
            self._accounting.count_dollars(key, record.dollars)
        self._latencies.add(key.group, record)
        if record.outcome.code is AttemptCode.OK and not (lease.charge or lease.claims):
            await self._health.add(key, record)
        else:  # A refund or a probe's lease must not be left behind by a caller who gives up.
            settling = asyncio.create_task(self._settle(lease, record))
            self._settling.add(settling)
            settling.add_done_callback(self._settling.discard)
            await asyncio.shield(settling)

    async def outdone(self, key: PooledKey, failure: Outcome) -> None:
        await self._health.outdone(key, failure)

    def search_ended(self, ending: Ending) -> None:
        self._endings[ending] += 1

    def flush_soon(self) -> None:
        self._unsaved = True
        if (self._flusher is None or self._flusher.done()) and not self._closing.is_set():
            self._flusher = asyncio.create_task(self._flush_while_needed())

    async def flush(self) -> None:
        self._unsaved = False
        self._history.fold()
        self._activity.fold()
        self._history.count(POOL, self._endings)
        self._endings.clear()
        self._spending.fold()
        await self._ledger.flush()
        await self._latencies.flush()
        await self._health.flush()

    async def close(self) -> None:
        self._closing.set()
        await asyncio.gather(*self._settling)
        await asyncio.gather(*filter(None, (self._flusher, self._saver)))
        await self.flush()

    def _count(self, lease: Lease, client: str, bill: Bill, at: float, times: int) -> None:
        prepaid = lease.charge is not None
        self._accounting.count(lease.key, times * bill.credits, at, prepaid=prepaid)
        self._spending.count(client, bill, at, times)

    async def _save_while_sending(self) -> None:
        pause, longest = _SAVE_PAUSES
        while self._sent_unsaved:
            self._sent_unsaved = False
            await self._ledger.flush()
            await asyncio.sleep(pause)
            pause = min(2 * pause, longest)

    async def _settle(self, lease: Lease, record: AttemptRecord) -> None:
        await self._health.add(lease.key, record)
        for name, claim in lease.claims.items():
            await self._health.end_probe(name, claim)
        if lease.charge:
            await self._accounting.settle(lease.key, lease.charge, record.credits)

    async def _flush_while_needed(self) -> None:
        while self._unsaved:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), FLUSH_SECONDS)
            await self.flush()
