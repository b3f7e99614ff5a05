"""Fetching the balances that vendors report, in the background and once across all processes."""

import asyncio
import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import cast
from weakref import WeakKeyDictionary

from searchpool.concurrency import cancel
from searchpool.messages import Message, message_of
from searchpool.models import AttemptCode
from searchpool.pool.core import Pool
from searchpool.pool.keys import KeyGroup, KeySet, PooledKey
from searchpool.providers.base import AttemptError, as_attempt_error
from searchpool.providers.replies import ReportsUsage
from searchpool.scheduling.quota import REFRESH_SECONDS, Balance, Usage
from searchpool.scheduling.rate import Limit
from searchpool.state.shared import PACE

_CALLS_AT_ONCE = 16
_LEASE_MARGIN = 1.0
_RECHECK_SECONDS = 1.0
_POLL_SECONDS = 0.05

log = logging.getLogger(__name__)


class Balances:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._shared = pool.shared
        self._budgets = pool.budgets
        self._tasks: set[asyncio.Task[None]] = set()
        self._next_look: WeakKeyDictionary[KeyGroup, float] = WeakKeyDictionary()

    def refresh_stale(self, groups: Iterable[KeyGroup]) -> None:
        """Start refreshing whichever of these groups' figures are stale, and return at once."""
        now, usage = self._shared.now(), self._budgets.usage
        for group in groups:
            if self._next_look.get(group, 0.0) <= now:
                self._next_look[group] = now + _RECHECK_SECONDS
                lifetime, keys = group.config.usage_cache_ms / 1000, _reporting(group.keys.values())
                if stale := [key for key in keys if usage(key).stale_at(lifetime, now) <= now]:
                    task = asyncio.create_task(self._refresh(stale, lifetime))
                    self._tasks.add(task)
                    task.add_done_callback(self._tasks.discard)

    async def prepare(self, groups: Sequence[KeyGroup]) -> None:
        """Call this before a request goes to these groups."""
        await self.ask_first(groups)
        self.refresh_stale(groups)

    async def ask_first(self, groups: Sequence[KeyGroup]) -> None:
        """Under a cap on cost, wait for the figures that tell which credits are included."""
        if not (groups and groups[0].has_cost_cap):
            return
        now, month, usage = self._shared.now(), self._budgets.month().name, self._budgets.usage
        unsure = [
            key
            for group in groups
            if group.provider.reports_included
            for key in group.keys.values()
            if not key.is_free and usage(key).is_wanted_first(month, now)
        ]
        await self.refresh_now(unsure)

    def has_asked(self, keys: KeySet) -> bool:
        """Whether every balance that a vendor can give has been asked for at least once."""
        return all(self._budgets.usage(key).tried_at for key in _reporting(keys.by_id.values()))

    async def refresh_now(self, chosen: Iterable[PooledKey]) -> None:
        """Refresh these keys' figures, stale or not. If another process is at it, wait for that."""
        if not (keys := _reporting(chosen)):
            return
        give_up = asyncio.get_running_loop().time() + REFRESH_SECONDS + _LEASE_MARGIN
        await self._refresh(keys, lifetime=0.0)
        while asyncio.get_running_loop().time() < give_up and self._being_fetched(keys):
            await asyncio.sleep(_POLL_SECONDS)
            await self._shared.sync()
        if abandoned := [key for key in keys if self._budgets.usage(key).refreshing_until]:
            await self._refresh(abandoned, lifetime=0.0)

    async def close(self, grace: float) -> bool:
        """Wait `grace` seconds for the refreshes under way. Returns whether any was cut short."""
        if not self._tasks:
            return False
        _, unfinished = await asyncio.wait(self._tasks, timeout=grace)
        await cancel(unfinished)
        return bool(unfinished)

    def _being_fetched(self, keys: Sequence[PooledKey]) -> bool:
        return any(self._budgets.usage(k).refreshing_until > self._shared.now() for k in keys)

    async def _refresh(self, keys: Sequence[PooledKey], lifetime: float) -> None:
        give_up = self._shared.now() + REFRESH_SECONDS
        queue = iter(keys)

        def claim(text: str) -> str:
            usage, now = Usage.decode(text), self._shared.now()
            if now >= give_up or usage.stale_at(lifetime, now) > now:
                return text
            return replace(usage, refreshing_until=give_up + _LEASE_MARGIN).encode()

        async def work() -> None:
            for key in queue:
                if await self._shared.update(key.usage_record, claim):
                    await self._refresh_one(key, give_up)

        # A balance is counted down from the spend at this moment, which must be every process's.
        await self._budgets.sync()
        await asyncio.gather(*(work() for _ in range(min(len(keys), _CALLS_AT_ONCE))))

    async def _refresh_one(self, key: PooledKey, give_up: float) -> None:
        asked_at, spend = self._shared.now(), self._budgets.settled_spend(key)
        usage = replace(self._budgets.usage(key), refreshing_until=0.0)
        try:
            balance = await self._fetch(key, give_up - asked_at)
            usage = Usage(balance, asked_at, spend, tried_at=asked_at)
        except AttemptError as error:
            code = "usage_late" if self._shared.now() >= give_up - _POLL_SECONDS else "usage_failed"
            problem = Message(code, why=key.redact(message_of(error)))
            log.info("%s %s %r", key.group.name, key.id, problem)
            usage = replace(usage, tried_at=asked_at, problem=problem)
            if error.code is AttemptCode.BAD_KEY:  # A revoked key's credits are not left.
                usage = replace(usage, balance=None)
                await self._pool.health.refused(key, asked_at, key.redact(message_of(error)))
        finally:  # Also when cancelled, so that the next process need not wait for the lease.
            await self._shared.update(key.usage_record, lambda _: usage.encode())
        if not usage.problem:
            await self._pool.health.figures_arrived(key)

    async def _fetch(self, key: PooledKey, seconds: float) -> Balance:
        provider = cast("ReportsUsage", key.group.provider)
        calls, window = provider.usage_limit
        limit = Limit(window / calls, calls, calls, window + 1)
        if await self._shared.book(PACE + key.usage_record, limit, 0.0, 0.0) is None:
            cause = Message("usage_limited", calls=calls, minutes=f"{window / 60:g}")
            raise AttemptError(AttemptCode.RATE_LIMIT, cause)
        try:
            request = provider.usage_request(key.credential)
            return provider.read_usage(await key.send(self._pool.transport, request, seconds))
        except Exception as error:
            raise as_attempt_error(error, billed=False) from None


def _reporting(keys: Iterable[PooledKey]) -> list[PooledKey]:
    return [key for key in keys if isinstance(key.group.provider, ReportsUsage)]
