"""Who asks, and the caps on their requests, counted across every process that shares the store."""

import datetime
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from searchpool.errors import RefusalError
from searchpool.messages import Message
from searchpool.pool.request import Caller
from searchpool.providers.base import next_month
from searchpool.scheduling.rate import Limit
from searchpool.state.ledger import MONTH_KEPT_SECONDS, STORE_WAIT_SECONDS, Charge, Group, Ledger
from searchpool.state.shared import PACE, SharedState
from searchpool.state.store import Cap

_MOST_STARTS_KEPT = 200
"""Up to this rate, every start of the last minute is kept. Above it, a bucket is close enough."""


class Caps:
    def __init__(self, shared: SharedState, ledger: Ledger) -> None:
        self._shared = shared
        self._ledger = ledger

    @asynccontextmanager
    async def counting(self, token_id: str, caller: Caller) -> AsyncIterator[None]:
        """Count one request, or refuse it.

        One that fails costs no budget. One that is abandoned does, as the vendor may charge.
        """
        if caller.rpm:
            await self._keep_to_rate(caller, caller.rpm)
        charge = Charge(self._month(), (token_id,), 1)
        if caller.monthly_budget is None:
            self._ledger.add(charge.group, {token_id: 1})
        else:
            await self._keep_to_budget(caller, charge, caller.monthly_budget)
        try:
            yield
        except Exception:
            await self._ledger.settle(charge, 0)
            raise

    async def is_first_use(self, name: str, seconds: float) -> bool:
        """Without the store, the first in this process."""
        once = Charge(Group(name, seconds), ("uses",), 1)
        if (first := await self._ledger.charge(once, [Cap(once.fields, 1)])) is None:
            first = not self._ledger.known(once.group, "uses")
            self._ledger.add(once.group, {"uses": 1})
        return first

    async def used_this_month(self, token_id: str) -> int:
        return int((await self._ledger.totals(self._month())).get(token_id, 0))

    async def used_in(self, month: str) -> dict[str, float]:
        """By token id."""
        return await self._ledger.totals(_requests_in(*map(int, month.split("-"))))

    async def _keep_to_rate(self, caller: Caller, rpm: int) -> None:
        shared, name = self._shared, f"{PACE}token:{caller.token_id}"
        limit = Limit(60 / rpm, rpm, rpm if rpm <= _MOST_STARTS_KEPT else 0, 60)
        if await shared.book(name, limit, 0, 0) is None:
            now = shared.now()
            wait = shared.pace(name).free_at(limit, now) - now
            raise RefusalError(
                429,
                Message("token_rate", name=caller.name, rpm=rpm, seconds=math.ceil(wait)),
                reason="busy",
                retry_after_ms=math.ceil(wait * 1000),
            )

    async def _keep_to_budget(self, caller: Caller, charge: Charge, budget: int) -> None:
        ledger, caps = self._ledger, [Cap(charge.fields, budget)]
        charged = await ledger.charge(charge, caps)
        if charged is None and ledger.known(charge.group, *charge.fields) < budget:
            await self._shared.wait_for_store(STORE_WAIT_SECONDS)
            if (charged := await ledger.charge(charge, caps)) is None:
                raise RefusalError(
                    503, Message("token_uncounted", name=caller.name), reason="outage"
                )
        if not charged:
            raise self._budget_spent(caller)

    def _budget_spent(self, caller: Caller) -> RefusalError:
        reset = next_month(now := self._shared.now())
        day = str(_day(reset))
        return RefusalError(
            429,
            Message("token_budget", name=caller.name, budget=caller.monthly_budget, day=day),
            reason="quota",
            retry_after_ms=math.ceil((reset - now) * 1000),
        )

    def _month(self) -> Group:
        today = _day(self._shared.now())
        return _requests_in(today.year, today.month)


def _requests_in(year: int, month: int) -> Group:
    return Group(f"tokens:{year}-{month}", MONTH_KEPT_SECONDS)


def _day(seconds: float) -> datetime.date:
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).date()
