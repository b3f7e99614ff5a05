"""Budgets: what each key, client token and batch has spent, and the caps on that.

A price is reserved before it is spent and settled afterwards, so that no cap is overdrawn by calls
that run at the same time.
"""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

from searchpool.config.resolve import WAS, marked
from searchpool.errors import RefusalError, SearchError, UnavailableError
from searchpool.messages import Message
from searchpool.models import Tally
from searchpool.pool.keys import KeyGroup, PooledKey
from searchpool.pool.request import Caller
from searchpool.providers.base import next_month
from searchpool.scheduling.quota import Balance, Entries, Entry, Meter, Spend, Usage
from searchpool.scheduling.rate import Limit
from searchpool.scheduling.rotation import Account
from searchpool.state.shared import (
    MONTH_KEPT_SECONDS,
    PACE,
    STORE_WAIT_SECONDS,
    Group,
    Ledger,
    SharedState,
)
from searchpool.state.store import ROUNDING, Cap

ALL_KEYS = "all keys"
"""The counter to which every call adds. Earlier releases did not, which `migration` relies on."""

_DAY = 86_400
_MOST_STARTS_KEPT = 200
"""Up to this rpm, a token's limit is an exact sliding window. Above it, a token bucket will do."""

_decode_usage = lru_cache(maxsize=4096)(Usage.decode)


def key_counters(month: str) -> Group:
    """`month` is as in `2026-01`."""
    return Group(f"spent:{month}", MONTH_KEPT_SECONDS)


def token_counters(month: str) -> Group:
    return Group(f"tokens:{month.replace('-0', '-')}", MONTH_KEPT_SECONDS)


class Budget(NamedTuple):
    """Counters that every process shares, and the caps that they may not pass."""

    ledger: Ledger
    period: Group
    counters: tuple[str, ...]
    caps: Sequence[Cap] = ()

    def used(self) -> float:
        """The most that counts against any cap, as far as this process knows."""
        known = self.ledger.known
        return max(sum(known(self.period, field) for field in cap.fields) for cap in self.caps)

    async def reserve(self, amount: float) -> bool | None:
        """False if that would pass a cap. None if there is a cap and the store is away."""
        amounts = dict.fromkeys(self.counters, amount)
        if self.caps:
            return await self.ledger.charge(self.period, amounts, self.caps)
        self.ledger.add(self.period, amounts)
        return True

    def settle(self, reserved: float, spent: float) -> None:
        if spent != reserved:
            self.ledger.add(self.period, dict.fromkeys(self.counters, spent - reserved))

    async def save(self) -> None:
        """Call this after a refund under a cap, which would be lost if the process died."""
        if self.caps:
            await self.ledger.flush()


@dataclass(slots=True, eq=False)
class Reservation:
    """The credits that are held for one call."""

    key: PooledKey
    budget: Budget
    credits: float


class _KeyBudgets(NamedTuple):
    month: Group
    entries: str
    """The stored record from which the budgets were worked out."""
    by_key: dict[str, Budget]


class Budgets:
    """The monthly budgets of keys, which count credits, and of tokens, which count requests."""

    def __init__(self, shared: SharedState, ledger: Ledger) -> None:
        self._shared = shared
        self._ledger = ledger
        self._budgets: WeakKeyDictionary[KeyGroup, _KeyBudgets] = WeakKeyDictionary()
        self._entries_saved: WeakKeyDictionary[KeyGroup, Group] = WeakKeyDictionary()
        self._unsettled: set[Reservation] = set()
        self._counted_at = 0.0

    def month(self, counters: Callable[[str], Group] = key_counters) -> Group:
        """The counters of this calendar month, in UTC."""
        return _counters_on(int(self._shared.now() // _DAY), counters)

    def of(self, key: PooledKey) -> Budget:
        """Its first counter is the key's own, and its second the account's."""
        group, month = key.group, self.month()
        entries = self._shared.record(group.entries_record) if group.allowances else ""
        found = self._budgets.get(group)
        if found is None or found.month != month or found.entries != entries:
            by_key = _key_budgets(self._ledger, group, month, entries)
            found = self._budgets[group] = _KeyBudgets(month, entries, by_key)
        return found.by_key[key.fingerprint]

    async def reserve(self, key: PooledKey, credits: float) -> Reservation | None:
        """None if the key's allowance is too small, or cannot be checked without the store."""
        if key.account in key.group.allowances:
            await self._save_entries(key.group)
        budget = self.of(key)
        if reserved := await budget.reserve(credits):
            self._unsettled.add(reservation := Reservation(key, budget, credits))
            return reservation
        if reserved is False:
            self._pause_if_spent(key.group, key.account)
        return None

    def settle(self, reservation: Reservation, credits: float, dollars: float) -> None:
        """`dollars` is the cost that the vendor stated, if it did."""
        key = reservation.key
        self._unsettled.discard(reservation)
        reservation.budget.settle(reservation.credits, credits)
        if dollars:
            self._ledger.add(reservation.budget.period, {f"dollars {key.fingerprint}": dollars})
        if key.account.paused_until:
            self._pause_if_spent(key.group, key.account)

    def affords(self, key: PooledKey, credits: float) -> bool:
        """As far as this process knows, without asking the store."""
        meter = self.allowance(key)
        return meter is None or (meter.left or 0) + ROUNDING >= credits

    def allowance(self, key: PooledKey) -> Meter | None:
        limit = key.group.allowances.get(key.account)
        return None if limit is None else Meter(round(self.of(key).used(), 6), limit)

    def spend(self, key: PooledKey) -> Spend:
        _, month, (own, account, _), _ = self.of(key)
        known = self._ledger.known
        return Spend(month.name, round(known(month, own), 6), round(known(month, account), 6))

    def settled_spend(self, key: PooledKey) -> Spend:
        """Without our calls in flight, which the vendor's figures may not include yet."""
        spend, calls = self.spend(key), self._unsettled
        own = sum(call.credits for call in calls if call.key.fingerprint == key.fingerprint)
        account = sum(call.credits for call in calls if call.key.account.name == key.account.name)
        return Spend(spend.month, spend.key - own, spend.account - account)

    def dollars(self, key: PooledKey) -> float:
        return self._ledger.known(self.month(), f"dollars {key.fingerprint}")

    def usage(self, key: PooledKey) -> Usage:
        """The figures that the vendor last gave."""
        return _decode_usage(self._shared.record(key.usage_record))

    def balance(self, key: PooledKey) -> Balance | None:
        """The vendor's last figures, less what the pool has spent since."""
        usage = self.usage(key)
        return usage.counted_down(self.spend(key)) if usage.balance else None

    async def sync(self) -> None:
        """Learn what other processes have spent, and save this one's spend."""
        await self._ledger.totals(self.month())  # Read first: a store may refuse only writes.
        await self._ledger.flush()

    async def recount(self, groups: Sequence[KeyGroup], unless_since: float) -> None:
        """Read what is left of these groups' allowances, and pause the accounts that have none."""
        if not (capped := [group for group in groups if group.allowances]):
            return
        if not unless_since < self._counted_at <= self._shared.now():
            self._counted_at = self._shared.now()
            await self.sync()
        for group in capped:
            await self._save_entries(group)
            for account in group.allowances:
                self._pause_if_spent(group, account)

    async def admit(self, caller: Caller, token_id: str) -> Budget:
        """Reserve one request in the token's budget. Raises `RefusalError` past either cap."""
        if caller.rpm:
            await self._keep_to_rate(caller, caller.rpm)
        limit, counters = caller.monthly_budget, (token_id,)
        caps = () if limit is None else (Cap(counters, limit),)
        budget = Budget(self._ledger, self.month(token_counters), counters, caps)
        reserved = await budget.reserve(1)
        if reserved is None and budget.used() < (limit or 0):
            await self._shared.wait_for_store(STORE_WAIT_SECONDS)
            if (reserved := await budget.reserve(1)) is None:
                why = Message("token_uncounted", name=caller.name)
                raise RefusalError(503, why, reason="outage")
        if not reserved:
            reset = next_month(now := self._shared.now())
            day = time.strftime("%Y-%m-%d", time.gmtime(reset))
            why = Message("token_budget", name=caller.name, budget=limit, day=day)
            wait_ms = math.ceil((reset - now) * 1000)
            raise RefusalError(429, why, reason="quota", retry_after_ms=wait_ms)
        return budget

    async def requests_this_month(self, token_id: str) -> int:
        return int((await self._ledger.totals(self.month(token_counters))).get(token_id, 0))

    async def is_first_use(self, name: str, seconds: float) -> bool:
        """While the store is away, this knows only of the uses in this process."""
        once = Budget(self._ledger, Group(name, seconds), ("uses",), [Cap(("uses",), 1)])
        if (first := await once.reserve(1)) is None:
            first = not once.used()
            once.settle(0, 1)
        return first

    async def _keep_to_rate(self, caller: Caller, rpm: int) -> None:
        shared, name = self._shared, f"{PACE}token:{caller.token_id}"
        limit = Limit(60 / rpm, rpm, rpm if rpm <= _MOST_STARTS_KEPT else 0, 60)
        if await shared.book(name, limit, 0, 0) is None:
            now = shared.now()
            wait = shared.pace(name).free_at(limit, now) - now
            why = Message("token_rate", name=caller.name, rpm=rpm, seconds=math.ceil(wait))
            raise RefusalError(429, why, reason="busy", retry_after_ms=math.ceil(wait * 1000))

    def _pause_if_spent(self, group: KeyGroup, account: Account) -> None:
        """The rotation skips a paused account. If credits are left, the pause is lifted."""
        meter, now = self.allowance(group.keys[account.keys[0]]), self._shared.now()
        until = 0.0 if meter and meter.left else next_month(now)
        if until != account.paused_until:
            group.rotation.pause(account, until, now)

    async def _save_entries(self, group: KeyGroup) -> None:
        """Store which counter each key has, once for each month and edit of the settings."""
        shared, month = self._shared, self.month()
        if self._entries_saved.get(group) != month and shared.joined and not shared.problem:
            await shared.update(
                group.entries_record, lambda old: _entries(group, month, old).encode()
            )
            self._entries_saved[group] = month


class BatchBudget:
    """What the searches of one batch share: credits to spend, and queues for the keys.

    It lives in one process, and a search may wait for it, so it is not a `Budget` in the store.
    """

    def __init__(self, limit: float = math.inf) -> None:
        self.spent = 0.0
        self.tally: dict[str, Tally] = defaultdict(Tally)
        """By provider. It includes what failed calls were billed."""
        self.refusal: SearchError | None = None
        """Once no more calls may start, the reason."""
        self._limit = limit
        self._reserved = 0.0
        self._settled = asyncio.Event()
        self._settled_at = -math.inf
        self._queues: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    def affords(self, price: float) -> bool:
        return not self.refusal and self.spent + self._reserved + price <= self._limit

    def reserve(self, price: float) -> bool:
        if affordable := self.affords(price):
            self._reserved += price
        return affordable

    def settle(self, reserved: float, spent: float) -> None:
        self._reserved = round(self._reserved - reserved, 6)
        self.spent += spent
        self._settled_at = asyncio.get_running_loop().time()
        self._settled.set()

    def may_refund(self, since: float) -> bool:
        """Whether a call is under way, or has ended since that time on the event loop's clock."""
        return bool(self._reserved) or self._settled_at > since

    async def wait_for_refund(self, price: float) -> None:
        """Wait for a call to end, as it may turn out free. Raises if that could not be enough."""
        if not self._reserved or self.spent + price > self._limit:
            message = f"Another search would pass the limit of {self._limit:.10g} credits."
            self.refuse(UnavailableError(message, reason="quota"))
        if self.refusal:
            raise self.refusal.with_traceback(None)
        self._settled.clear()
        await self._settled.wait()

    def refuse(self, why: SearchError) -> None:
        self.refusal = self.refusal or why

    def queue(self, providers: Iterable[str], tried: Iterable[str]) -> asyncio.Lock:
        """Of the searches that want the same keys, only the first in the queue looks for one."""
        return self._queues.setdefault((tuple(providers), frozenset(tried)), asyncio.Lock())


@lru_cache(maxsize=2)
def _counters_on(day: int, counters: Callable[[str], Group]) -> Group:
    return counters(time.strftime("%Y-%m", time.gmtime(day * _DAY)))


def _key_budgets(ledger: Ledger, group: KeyGroup, month: Group, stored: str) -> dict[str, Budget]:
    """By fingerprint. An allowance also counts the keys that its account had earlier."""
    entries = _entries(group, month, stored).seen
    members = defaultdict(set)
    for entry in entries.values():
        members[entry.account].add(f"key {entry.counter}")
    # The account's own counter has the keys that were removed before it had an allowance.
    caps = {
        account.name: (
            Cap(tuple(sorted(members[account.name])), limit),
            Cap((f"account {account.name}",), limit),
        )
        for account, limit in group.allowances.items()
    }
    budgets = {}
    for fingerprint in group.keys:
        _, account, counter = entries[fingerprint]
        counters = f"key {counter}", f"account {account}", ALL_KEYS
        budgets[fingerprint] = Budget(ledger, month, counters, caps.get(account, ()))
    return budgets


def _entries(group: KeyGroup, month: Group, stored: str) -> Entries:
    """The stored entries, brought up to date with the group's keys."""
    usual = group.provider.key_variable or ""
    keys = {
        fingerprint: Entry(
            key.entry.id or key.entry.api_key_env or usual, key.account.name, fingerprint
        )
        for fingerprint, key in group.keys.items()
    }
    earlier = {fingerprint: marked(key.entry, WAS) for fingerprint, key in group.keys.items()}
    return Entries.decode(stored).following(month.name, keys, earlier)
