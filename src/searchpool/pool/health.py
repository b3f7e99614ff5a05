"""Each key's circuit breaker and quota gate, in shared state. The rules are `scheduling.health`."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from typing import TypeVar

from searchpool.messages import Message
from searchpool.model import AttemptCode
from searchpool.pool.accounting import Accounting
from searchpool.pool.keys import PooledKey
from searchpool.pool.records import AttemptRecord
from searchpool.scheduling.health import Health, Outcome, after, after_top_up
from searchpool.state.shared import SharedState

T = TypeVar("T")

_FIGURES_TRUSTED_SECONDS = 3600.0
_ACCOUNT_WIDE = (AttemptCode.RATE_LIMIT, AttemptCode.QUOTA_EXHAUSTED)


class KeyHealth:
    def __init__(self, shared: SharedState, accounting: Accounting) -> None:
        self._shared = shared
        self._accounting = accounting
        self._spent = 0.0
        """By all keys, since the last flush."""
        self._safe_until: dict[PooledKey, float] = {}
        """For each key in recent use, the `_spent` below which it cannot be low."""
        self._used: set[PooledKey] = set()

    def of(self, key: PooledKey) -> Health:
        return key.group.rotation.health(key.fingerprint, self._shared.now())

    async def add(self, key: PooledKey, record: AttemptRecord) -> None:
        self._spent += record.credits
        if record.credits:
            self._used.add(key)
        if record.outcome.code is not AttemptCode.OK or self._shared.record(key.health_record):
            await self._apply(key, record.outcome)
        if record.credits and self._spent >= self._safe_until.get(key, 0):
            self._safe_until[key] = self._spent + await self._park_if_low(key)

    async def flush(self) -> None:
        """Apply the quota gate again, now that other processes' spend has come in."""
        used, self._used, self._safe_until, self._spent = self._used, set(), {}, 0.0
        for key in used:
            self._safe_until[key] = await self._park_if_low(key)

    async def start_probe(
        self, key: PooledKey, seconds: float, start: Callable[[], Awaitable[T | None]]
    ) -> T | None:
        """Become the one request, in any process, that tries a resting key, and `start` it.

        If it does not start after all, the next request may probe at once.
        """
        seen, now = self.of(key), self._shared.now()
        claimed = seen._replace(probed_at=now, probing_until=now + seconds)

        async def replace(old: Health, new: Health) -> bool:
            return await self._change(key, lambda found: new if found == old else found)

        try:
            if not await replace(seen, claimed):
                return None
            if started := await start():
                return started
        except asyncio.CancelledError:
            await replace(claimed, seen)
            raise
        await replace(claimed, seen)
        return None

    async def figures_arrived(self, key: PooledKey) -> None:
        usage = self._accounting.usage(key)
        self._safe_until[key] = 0.0
        if await self._park_if_low(key) >= 0 and usage.shows_limit:
            await self._change(key, lambda old: after_top_up(old, usage.fetched_at))

    async def reset(self, key: PooledKey) -> None:
        """Forget the key's troubles, and the figures that may have caused them."""
        for record in (key.health_record, key.usage_record):
            await self._shared.update(record, lambda _: "")

    async def _apply(self, key: PooledKey, outcome: Outcome) -> None:
        """Move the key's health on, and its account's where the vendor counts them together."""
        now = self._shared.now()
        if outcome.code is AttemptCode.QUOTA_EXHAUSTED:
            if outcome.retry_after is None and (reset := key.group.provider.quota_resets_at(now)):
                outcome = outcome._replace(retry_after=reset - now)
            usage = self._accounting.usage(key)
            outcome = outcome._replace(watched=usage.shows_limit and not usage.problem)
        shared_fate = outcome.code in _ACCOUNT_WIDE and not outcome.key_only
        for affected in key.account_keys if shared_fate else (key,):
            if affected is key or self.of(affected).cause != "bad_key":
                await self._change(affected, lambda old: after(old, outcome, key.group.rules, now))

    async def _park_if_low(self, key: PooledKey) -> float:
        """Returns the credits that the key has above its reserve, or -1 if it was parked."""
        usage, config = self._accounting.usage(key), key.group.config
        spend = self._accounting.spend(key)
        balance = usage.counted_down(spend)
        if balance is None or (left := balance.tightest.left) is None:
            return math.inf
        if left > 0 and left >= config.quota_reserve_credits:
            return left - config.quota_reserve_credits
        now = self._shared.now()
        trusted_for = max(_FIGURES_TRUSTED_SECONDS, config.usage_cache_ms / 1000)
        if usage.spend.month != spend.month or now - usage.fetched_at > trusted_for:
            return 0  # When unsure, send: the vendor will say if the quota is spent.
        cause = Message("credits_low", left=f"{left:g}")
        key_only = balance.tightest is not balance.account
        await self._apply(key, Outcome(AttemptCode.QUOTA_EXHAUSTED, now, cause, key_only=key_only))
        return -1

    async def _change(self, key: PooledKey, change: Callable[[Health], Health]) -> bool:
        def on_text(text: str) -> str:
            return change(Health.decode(text).seen_at(self._shared.now())).encode()

        return await self._shared.update(key.health_record, on_text)
