"""Writes what happens to each key into the shared state: its health, its probes and its spend."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import TypeVar

from searchpool.model import AttemptCode
from searchpool.pool.groups import PooledKey
from searchpool.pool.keys import KeySet
from searchpool.providers.base import next_month
from searchpool.scheduling.health import Health, Outcome, after, after_top_up
from searchpool.scheduling.quota import Balance, Spend, Usage
from searchpool.state.ledger import Group, Ledger
from searchpool.state.shared import SharedState

T = TypeVar("T")

_DAY = 86_400
_FIGURES_TRUSTED_SECONDS = 3600.0
_ACCOUNT_WIDE = (AttemptCode.RATE_LIMIT, AttemptCode.QUOTA_EXHAUSTED)

_decode_usage = lru_cache(maxsize=4096)(Usage.decode)


class Keeper:
    def __init__(self, shared: SharedState, ledger: Ledger) -> None:
        self._shared = shared
        self._ledger = ledger
        self._lately_charged: dict[PooledKey, KeySet] = {}

    @property
    def month(self) -> Group:
        """The counters of this calendar month, in UTC."""
        return _month_of(int(self._shared.now() // _DAY))

    def health(self, member: PooledKey) -> Health:
        return member.group.rotation.health(member.key.fingerprint, self._shared.now())

    def usage(self, member: PooledKey) -> Usage:
        return _decode_usage(self._shared.record(member.usage_record))

    def spend(self, member: PooledKey) -> Spend:
        month, known = self.month, self._ledger.known
        key, account = _key_field(member), _account_field(member)
        return Spend(month.name, known(month, key), known(month, account))

    def dollars(self, member: PooledKey) -> float:
        return self._ledger.known(self.month, _dollar_field(member))

    def balance(self, member: PooledKey) -> Balance | None:
        """The vendor's last figures, counted down by what the pool has spent since."""
        usage = self.usage(member)
        return usage.counted_down(self.spend(member)) if usage.balance else None

    async def report(
        self, plan: KeySet, member: PooledKey, outcome: Outcome, *, key_only: bool = False
    ) -> None:
        """Move the key's health on, and its account's where the vendor counts them together."""
        if outcome.code is AttemptCode.OK and not self._shared.record(member.health_record):
            return
        now = self._shared.now()
        if outcome.code is AttemptCode.QUOTA_EXHAUSTED:
            outcome = self._with_quota_facts(member, outcome, now)
        shared_fate = outcome.code in _ACCOUNT_WIDE and not key_only
        for affected in member.account_members if shared_fate else (member,):
            if affected is member or self.health(affected).cause != "bad_key":
                await self._change_health(
                    affected, lambda old: after(old, outcome, plan.rules, now)
                )

    async def start_probe(
        self, member: PooledKey, seconds: float, start: Callable[[], Awaitable[T | None]]
    ) -> T | None:
        """Become the one search, in any process, that tries a resting key, and `start` it.

        If it does not start after all, the next search may probe at once.
        """
        seen, now = self.health(member), self._shared.now()
        claimed = seen._replace(probed_at=now, probing_until=now + seconds)

        async def replace(old: Health, new: Health) -> bool:
            return await self._change_health(member, lambda found: new if found == old else found)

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

    async def prepay(self, member: PooledKey, credits: float) -> bool:
        """Count a call before it is made, unless it would pass the account's allowance."""
        month, field = self.month, _account_field(member)
        allowance = member.group.allowances[member.account]
        if await self._ledger.add_now(month, field, credits) <= allowance:
            return True
        now = self._shared.now()
        member.group.rotation.pause(member.account, next_month(now), now)
        await self._ledger.add_now(month, field, -credits)
        return False

    async def charge(
        self, plan: KeySet, member: PooledKey, credits: float, dollars: float, prepaid: float
    ) -> None:
        amounts = {_key_field(member): credits, _account_field(member): credits - prepaid}
        if dollars:
            amounts[_dollar_field(member)] = dollars
        self._ledger.add(self.month, amounts)
        if credits < prepaid and member.account.paused_until:
            member.group.rotation.pause(member.account, 0.0, self._shared.now())
        if credits and _shows_limit(self.usage(member)):
            self._lately_charged[member] = plan
            await self._park_if_low(plan, member)

    async def recheck_balances(self) -> None:
        """Apply the quota gate again, once a flush has brought in other processes' spend."""
        while self._lately_charged:
            member, plan = self._lately_charged.popitem()
            await self._park_if_low(plan, member)

    async def figures_arrived(self, plan: KeySet, member: PooledKey) -> None:
        usage = self.usage(member)
        if not await self._park_if_low(plan, member) and _shows_limit(usage):
            await self._change_health(member, lambda old: after_top_up(old, usage.fetched_at))

    async def reset(self, member: PooledKey) -> None:
        """Forget the key's troubles, and the figures that may have caused them."""
        for record in (member.health_record, member.usage_record):
            await self._shared.update(record, lambda _: "")

    async def _park_if_low(self, plan: KeySet, member: PooledKey) -> bool:
        usage, spend = self.usage(member), self.spend(member)
        balance = usage.counted_down(spend)
        if balance is None or (left := balance.tightest.left) is None:
            return False
        if left > 0 and left >= plan.config.quota_reserve_credits:
            return False
        now = self._shared.now()
        trusted_for = max(_FIGURES_TRUSTED_SECONDS, plan.config.usage_cache_ms / 1000)
        if usage.spend.month != spend.month or now - usage.fetched_at > trusted_for:
            return False  # When unsure, send: the vendor will say if the quota is spent.
        low = Outcome(AttemptCode.QUOTA_EXHAUSTED, now, f"usage shows {left:g} credits left")
        await self.report(plan, member, low, key_only=balance.tightest is not balance.account)
        return True

    def _with_quota_facts(self, member: PooledKey, outcome: Outcome, now: float) -> Outcome:
        if outcome.retry_after is None and (reset := member.group.provider.quota_resets_at(now)):
            outcome = outcome._replace(retry_after=reset - now)
        usage = self.usage(member)
        return outcome._replace(watched=_shows_limit(usage) and not usage.problem)

    async def _change_health(self, member: PooledKey, change: Callable[[Health], Health]) -> bool:
        def on_text(text: str) -> str:
            return change(Health.decode(text).seen_at(self._shared.now())).encode()

        return await self._shared.update(member.health_record, on_text)


@lru_cache(maxsize=1)
def _month_of(day: int) -> Group:
    return Group(time.strftime("spent:%Y-%m", time.gmtime(day * _DAY)), 62 * _DAY)


def _shows_limit(usage: Usage) -> bool:
    return usage.balance is not None and usage.balance.tightest.limit is not None


def _key_field(member: PooledKey) -> str:
    return f"key {member.key.fingerprint}"


def _dollar_field(member: PooledKey) -> str:
    return f"dollars {member.key.fingerprint}"


def _account_field(member: PooledKey) -> str:
    return f"account {member.account.name}"
