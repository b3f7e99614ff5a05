"""The parts of the pool that all requests share, and the saving of what they have counted.

No request waits for its statistics to be stored: they are flushed in the background. Only a call's
price is saved as it is sent, because the vendor bills it even if this process is then killed.
"""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from searchpool.concurrency import SingleFlight
from searchpool.pool.budgets import Budgets
from searchpool.pool.health import HealthTracker
from searchpool.pool.stats import Observer, Stats
from searchpool.state.shared import Ledger, SharedState

if TYPE_CHECKING:
    from searchpool.transport import Transport

FLUSH_SECONDS = 0.25
_SHORTEST_SAVE_PAUSE, _LONGEST_SAVE_PAUSE = 0.002, 0.1


class Pool:
    def __init__(self, shared: SharedState, transport: "Transport | None", log: Observer) -> None:
        self.shared = shared
        self.ledger = Ledger(shared)
        self.budgets = Budgets(shared, self.ledger)
        self.health = HealthTracker(shared, self.ledger, self.budgets)
        self.stats = Stats(self.ledger, shared.now, log)
        self.flights = SingleFlight()
        if transport:
            self.transport = transport
        self._tasks: set[asyncio.Task[None]] = set()
        self._closing = asyncio.Event()
        self._flush_is_due = False
        self._saving_spend = False
        self._spend_is_unsaved = False

    @cached_property
    def transport(self) -> "Transport":
        # Importing aiohttp takes a quarter of a command's start, and a cache hit does not need it.
        from searchpool.transport import Transport

        return Transport()

    def in_background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start a task that `close` will wait for."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def save_spend_soon(self) -> None:
        self._spend_is_unsaved = True
        if not self._saving_spend:
            self._saving_spend = True
            self.in_background(self._save_spend())

    def flush_soon(self) -> None:
        if not (self._flush_is_due or self._closing.is_set()):
            self._flush_is_due = True
            self.in_background(self._flush_later())

    async def flush(self) -> None:
        self.stats.fold()
        self.health.log_calls()
        await self.ledger.flush()
        await self.health.flush()

    async def close(self) -> None:
        self._closing.set()
        await asyncio.gather(*self._tasks)
        await self.flush()
        if "transport" in vars(self):
            await self.transport.close()
        await self.shared.close()

    async def _save_spend(self) -> None:
        """While calls keep leaving, the pause grows, so that a busy gateway writes less often."""
        pause = _SHORTEST_SAVE_PAUSE
        while self._spend_is_unsaved:
            self._spend_is_unsaved = False
            self.stats.fold_bills()
            await self.ledger.flush()
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_SAVE_PAUSE)
        self._saving_spend = False

    async def _flush_later(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._closing.wait(), FLUSH_SECONDS)
        self._flush_is_due = False
        await self.flush()
