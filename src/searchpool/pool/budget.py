"""What the searches of one batch share: credits to spend, and queues in which to wait for a key."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from weakref import WeakValueDictionary

from searchpool.errors import SearchError, UnavailableError
from searchpool.models import Tally

BOOKING_HORIZON = 0.1
"""A batch books a slot only this many seconds ahead, so any other search gets there first."""


class BatchBudget:
    """A call's price is held before it starts and settled when it ends, so none overdraws."""

    def __init__(self, limit: float = math.inf) -> None:
        self.spent = 0.0
        self.tally: dict[str, Tally] = defaultdict(Tally)
        """By provider, with what failed calls were billed."""
        self.refusal: SearchError | None = None
        """Why no more calls may start, once that is so."""
        self._limit = limit
        self._held = 0.0
        self._settled = asyncio.Event()
        self._settled_at = -math.inf
        self._queues: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    def queue(self, providers: Iterable[str], tried: Iterable[str]) -> asyncio.Lock:
        """Of the searches that want the same keys, only the first in the queue looks for one."""
        return self._queues.setdefault((tuple(providers), frozenset(tried)), asyncio.Lock())

    def affords(self, price: float) -> bool:
        return not self.refusal and self.spent + self._held + price <= self._limit

    def may_refund(self, since: float) -> bool:
        """Whether a call is under way, or has ended since that time on the event loop's clock."""
        return bool(self._held) or self._settled_at > since

    def refuse(self, why: SearchError) -> None:
        self.refusal = self.refusal or why

    async def wait_for_refund(self, price: float) -> None:
        """Wait for a call to end, as it may turn out free. Raises if that could not be enough."""
        if not self._held or self.spent + price > self._limit:
            message = f"Another search would pass the limit of {self._limit:.10g} credits."
            self.refuse(UnavailableError(message, reason="quota"))
        if self.refusal:
            raise self.refusal.with_traceback(None)
        self._settled.clear()
        await self._settled.wait()

    def hold(self, price: float) -> bool:
        if affordable := self.affords(price):
            self._held += price
        return affordable

    def settle(self, held: float, charged: float) -> None:
        self._held = round(self._held - held, 6)
        self.spent += charged
        self._settled_at = asyncio.get_running_loop().time()
        self._settled.set()
