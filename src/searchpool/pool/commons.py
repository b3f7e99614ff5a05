"""What all searches of one pool have in common, whatever configuration each started under."""

import asyncio
import contextlib
from collections.abc import Callable

from searchpool.pool.health import Keeper
from searchpool.pool.history import History
from searchpool.pool.latency import Latencies
from searchpool.state.ledger import Ledger
from searchpool.state.shared import SharedState
from searchpool.state.store import Store
from searchpool.transport import Transport

FLUSH_SECONDS = 0.25


class Commons:
    def __init__(self, store: Store, transport: Transport, clock: Callable[[], float]) -> None:
        self.transport = transport
        self.shared = SharedState(store, clock)
        self.ledger = Ledger(self.shared)
        self.keeper = Keeper(self.shared, self.ledger)
        self.latencies = Latencies(self.shared)
        self.history = History(self.ledger, self.shared.now)
        self._flusher: asyncio.Task[None] | None = None
        self._unsaved = False
        self._closing = asyncio.Event()

    def flush_soon(self) -> None:
        self._unsaved = True
        if (self._flusher is None or self._flusher.done()) and not self._closing.is_set():
            self._flusher = asyncio.create_task(self._flush_while_needed())

    async def flush(self) -> None:
        self._unsaved = False
        await self.ledger.flush()
        await self.latencies.flush()
        await self.keeper.recheck_balances()

    async def close(self) -> None:
        self._closing.set()
        if self._flusher:
            await self._flusher
        await self.flush()
        await self.transport.close()
        await self.shared.close()

    async def _flush_while_needed(self) -> None:
        while self._unsaved:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), FLUSH_SECONDS)
            await self.flush()
