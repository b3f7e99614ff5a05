"""Budgets: what the pool, and each key, client token and batch has spent, and the caps on that.

A price is reserved before it is spent and settled afterwards, so that no cap is overdrawn by calls
that run at the same time.
"""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

from searchpool.config.resolve import WAS, marked
from searchpool.errors import RefusalError, SearchError, UnavailableError
from searchpool.messages import Message
from searchpool.models import FREE, Cost, Tally, total
from searchpool.pool.included import Included, included_credits
from searchpool.pool.keys import KeyGroup, PooledKey
from searchpool.pool.request import Caller
from searchpool.providers.base import Price, next_month, utc_day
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

TERMS_RECORDS = ("usage:", "entries:", "grace:")
"""How the names begin of the stored records on which a key's budget depends."""

Hold = Literal["allowance", "cost", "unpriced", "token"]
"""What rules a call out: an allowance, `max_monthly_cost`, an unknown price, or a token's cap."""

_POOL = "paid"
"""The pool as a payer. A counter of money is named after its payer and its currency."""
_DAY = 86_400
_SORTED_SECONDS = 1.0
"""How long it is remembered which keys are paid. A call's own key is always checked again."""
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
        return max(sum(self.ledger.known(self.period, f) for f in cap.fields) for cap in self.caps)

    async def reserve(self, amounts: Mapping[str, float] | None = None) -> bool | None:
        """Add the amounts, or else 1 to each counter.

        False if that would pass a cap. None if there is a cap and the store is away.
        """
        amounts = amounts or dict.fromkeys(self.counters, 1)
        if self.caps:
            return await self.ledger.charge(self.period, amounts, self.caps)
        self.ledger.add(self.period, amounts)
        return True

    def add(self, amount: float) -> None:
        """Whatever the caps. A negative amount is a refund."""
        self.ledger.add(self.period, dict.fromkeys(self.counters, amount))

    async def save(self) -> None:
        """Call this after a refund under a cap, which would be lost if the process died."""
        if self.caps:
            await self.ledger.flush()


@dataclass(slots=True, eq=False)
class Reservation:
    """The credits and the money that are held for one call."""

    key: PooledKey
    budget: Budget
    price: Price
    amounts: Mapping[str, float]
    """What it added to each counter."""
    paid: bool
    """Its credits are not included ones."""
    token_id: str | None


class _Terms(NamedTuple):
    """What holds for a group's keys until the month, a stored record or a balance changes."""

    month: Group
    budgets: dict[PooledKey, Budget]
    included: dict[PooledKey, Included]
    may_be_paid: list[PooledKey]
    paid_at: dict[Price, Set[str]]


class Budgets:
    """The monthly budgets: credits for keys, money for the pool, requests and money for tokens."""

    def __init__(self, shared: SharedState, ledger: Ledger) -> None:
        self._shared = shared
        self._ledger = ledger
        self._known_terms: dict[KeyGroup, _Terms] = {}
        self._entries_saved: WeakKeyDictionary[KeyGroup, Group] = WeakKeyDictionary()
        self._unsettled: set[Reservation] = set()
        self._counted_at = 0.0
        self._sorted_at = 0.0
        self.revision = 0
        """It grows whenever the terms are forgotten."""

    def forget_terms(self) -> None:
        """Call this when the keys change, or one of the `TERMS_RECORDS`."""
        self._known_terms.clear()
        self.revision += 1

    def month(self, counters: Callable[[str], Group] = key_counters) -> Group:
        """The counters of this calendar month, in UTC."""
        return _counters_on(int(self._shared.now() // _DAY), counters)

    def of(self, key: PooledKey) -> Budget:
        """Its first counter is the key's own, and its second the account's."""
        return self._terms(key.group).budgets[key]

    def included(self, key: PooledKey) -> Included:
        return self._terms(key.group).included[key]

    def included_meter(self, key: PooledKey, per_credit: float | None = None) -> Meter:
        included = self.included(key)
        left = included.left(per_credit or key.group.provider.usual_price.per_credit, self.room)
        return Meter(round(included.limit - left, 6), included.limit)

    def room(self, cap: Cap) -> float:
        """How much more a cap on this month's counters allows, as far as this process knows."""
        month, known = self.month(), self._ledger.known
        return cap.limit - sum(known(month, field) for field in cap.fields)

    def is_paid(self, key: PooledKey, price: Price) -> bool:
        included = self.included(key)
        return included.may_pay_past and not (key.is_free or included.covers(price, self.room))

    def paid_keys(self, group: KeyGroup, price_of: Callable[[KeyGroup], Price]) -> Set[str]:
        """The fingerprints of the keys with which a call would be paid."""
        terms = self._terms(group)
        if not terms.may_be_paid:
            return frozenset()
        if not 0 <= (now := self._shared.now()) - self._sorted_at < _SORTED_SECONDS:
            self._sorted_at = now
            self._sort_again()
        if (price := price_of(group)) not in terms.paid_at:
            room = cache(self.room)  # Many keys may share a cap.
            paid = (key for key in terms.may_be_paid if not terms.included[key].covers(price, room))
            terms.paid_at[price] = {key.fingerprint for key in paid}
        return terms.paid_at[price]

    def hold(self, key: PooledKey, price: Price) -> Hold | None:
        """What rules this call out, as far as this process knows without asking the store."""
        meter = self.allowance(key, price.per_credit)
        if meter and (meter.left or 0) + ROUNDING < price.credits:
            return "allowance"
        return self.hold_on_paying(key, price) if self.is_paid(key, price) else None

    def hold_on_paying(self, key: PooledKey, price: Price | None = None) -> Hold | None:
        if (limits := key.group.config.max_monthly_cost) is None:
            return None
        if (cost := key.cost(price or key.group.provider.usual_price)) is None:
            return "unpriced"
        return None if self._fits(cost, _POOL, limits) else "cost"

    def token_affords(self, caller: Caller, key: PooledKey, price: Price) -> bool:
        """Whether a call fits the caller's cap in money, as far as this process knows."""
        if caller.monthly_cost is None or (cost := key.cost(price)) is None:
            return caller.monthly_cost is None
        return self._fits(cost, _token(caller.token_id), caller.monthly_cost)

    async def reserve(
        self, key: PooledKey, price: Price, caller: Caller, *, may_pay: bool
    ) -> Reservation | None:
        """None if a cap rules the call out, or cannot be checked without the store."""
        group, limits = key.group, key.group.config.max_monthly_cost
        if key.account in group.allowances:
            await self._save_entries(group)
        terms = self._terms(group)
        own, included = terms.budgets[key], terms.included[key]
        paid = included.may_pay_past and self.is_paid(key, price)
        if paid and (not may_pay or self.hold_on_paying(key, price)):
            self._sort_again()
            return None
        amounts = _amounts(key, own, included, price, caller.token_id, paid=paid)
        caps: list[Cap] = []
        if caller.monthly_cost is not None:
            caps += _cost_caps(key.cost(price), _token(caller.token_id), caller.monthly_cost)
        must_check = bool(own.caps or caps) or limits is not None
        if paid and limits is not None:
            caps += _cost_caps(key.cost(price), _POOL, limits)
        elif (included.bills or limits is not None) and not (paid or key.is_free):
            caps += included.all_caps
            amounts[_pending(own)] = price.credits
        budget = own._replace(caps=(*own.caps, *caps)) if caps else own
        reserved = await budget.reserve(amounts)
        if reserved is None and not must_check:
            # Only the order of the keys hangs on this cap, so a store that is away stops nothing.
            reserved = await (budget := own).reserve(amounts)
        if reserved:
            reservation = Reservation(key, budget, price, amounts, paid, caller.token_id)
            self._unsettled.add(reservation)
            return reservation
        self._sort_again()
        if reserved is False and own.caps:
            self._pause_if_spent(group, key.account)
        return None

    def settle(self, reservation: Reservation, price: Price) -> None:
        key, budget, held = reservation.key, reservation.budget, reservation.amounts
        self._unsettled.discard(reservation)
        if price != reservation.price or _pending(budget) in held:
            token_id, paid = reservation.token_id, reservation.paid
            spent = _amounts(key, budget, self.included(key), price, token_id, paid=paid)
            changes = {name: spent.get(name, 0) - held.get(name, 0) for name in {*spent, *held}}
            self._ledger.add(budget.period, {name: x for name, x in changes.items() if x})
        if price.credits < reservation.price.credits:
            self._sort_again()
        if key.account.paused_until:
            self._pause_if_spent(key.group, key.account)

    def allowance(self, key: PooledKey, per_credit: float | None = None) -> Meter | None:
        if not (budget := self.of(key)).caps:
            return None
        if key.account in key.group.stop_at_free:
            return self.included_meter(key, per_credit)
        return Meter(round(budget.used(), 6), key.group.allowances[key.account])

    def has_grace(self, key: PooledKey) -> bool:
        """Whether it may pay this month, since it was already paying when the default cap came."""
        month, *keys = self._shared.record(_grace_record(key.group.name)).split() or [""]
        is_default = key.account in key.group.stop_at_free
        return is_default and month == self.month().name and key.fingerprint in keys

    async def end_grace(self, provider: str) -> None:
        await self._shared.update(_grace_record(provider), lambda _: "over")

    def spend(self, key: PooledKey) -> Spend:
        _, month, (own, account, _), _ = self.of(key)
        known = self._ledger.known
        return Spend(month.name, round(known(month, own), 6), round(known(month, account), 6))

    def settled_spend(self, key: PooledKey) -> Spend:
        """Without the calls in flight, which the vendor's figures may not include yet.

        Those of other processes are known only where a bill hangs on them.
        """
        spend, calls = self.spend(key), self._unsettled
        own = sum(c.price.credits for c in calls if c.key.fingerprint == key.fingerprint)
        account = sum(c.price.credits for c in calls if c.key.account.name == key.account.name)
        pending = self._ledger.known(self.month(), _pending(self.of(key)))
        return Spend(spend.month, spend.key - max(own, pending), spend.account - account)

    def dollars(self, key: PooledKey) -> float:
        return self._ledger.known(self.month(), f"dollars {key.fingerprint}")

    def paid(self, currency: str, payer: str = _POOL) -> float:
        return self._ledger.known(self.month(), f"{payer} {currency}")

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
        self._sort_again()

    async def recount(self, groups: Sequence[KeyGroup], unless_since: float) -> None:
        """Read what is left of these groups' budgets, and pause the accounts that have none."""
        # Only in these does the choice of a key depend on what has been spent.
        counted = [g for g in groups if g.allowances or g.provider.free or g.has_cost_cap]
        if not counted:
            return
        if not unless_since < self._counted_at <= self._shared.now():
            self._counted_at = self._shared.now()
            await self.sync()
        for group in counted:
            if group.allowances:
                await self._save_entries(group)
            if group.provider.bills_past_free():
                await self._grant_grace(group)
            for account in group.allowances:
                self._pause_if_spent(group, account)

    async def admit(self, caller: Caller, token_id: str) -> Budget:
        """Reserve one request in the token's budget. Raises `RefusalError` past either cap."""
        if caller.rpm:
            await self._keep_to_rate(caller, caller.rpm)
        limit, counters = caller.monthly_budget, (token_id,)
        caps = () if limit is None else (Cap(counters, limit),)
        budget = Budget(self._ledger, self.month(token_counters), counters, caps)
        reserved = await budget.reserve()
        if reserved is None and budget.used() < (limit or 0):
            await self._shared.wait_for_store(STORE_WAIT_SECONDS)
            if (reserved := await budget.reserve()) is None:
                why = Message("token_uncounted", name=caller.name)
                raise RefusalError(503, why, reason="outage")
        if not reserved:
            reset = next_month(now := self._shared.now())
            why = Message("token_budget", name=caller.name, budget=limit, day=utc_day(reset))
            wait_ms = math.ceil((reset - now) * 1000)
            raise RefusalError(429, why, reason="quota", retry_after_ms=wait_ms)
        return budget

    async def used_by(self, token_id: str) -> tuple[int, Cost]:
        """A token's requests this month, and what its calls cost."""
        requests = (await self._ledger.totals(self.month(token_counters))).get(token_id, 0)
        counters, prefix = await self._ledger.totals(self.month()), f"{_token(token_id)} "
        money = {n.removeprefix(prefix): x for n, x in counters.items() if n.startswith(prefix)}
        return int(requests), total([money])

    async def is_first_use(self, name: str, seconds: float) -> bool:
        """While the store is away, this knows only of the uses in this process."""
        once = Budget(self._ledger, Group(name, seconds), ("uses",), [Cap(("uses",), 1)])
        if (first := await once.reserve()) is None:
            first = not once.used()
            once.add(1)
        return first

    async def _keep_to_rate(self, caller: Caller, rpm: int) -> None:
        shared, name = self._shared, f"{PACE}token:{caller.token_id}"
        limit = Limit(60 / rpm, rpm, rpm if rpm <= _MOST_STARTS_KEPT else 0, 60)
        if await shared.book(name, limit, 0, 0) is None:
            now = shared.now()
            wait = shared.pace(name).free_at(limit, now) - now
            why = Message("token_rate", name=caller.name, rpm=rpm, seconds=math.ceil(wait))
            raise RefusalError(429, why, reason="busy", retry_after_ms=math.ceil(wait * 1000))

    def _terms(self, group: KeyGroup) -> _Terms:
        month, terms = self.month(), self._known_terms.get(group)
        if terms and terms.month == month:
            return terms
        stored = self._shared.record(group.entries_record) if group.allowances else ""
        keys, budgets = group.keys.values(), _key_budgets(self._ledger, group, month, stored)
        figures = {k: self.usage(k) for k in keys if self.usage(k).spend.month == month.name}
        included = included_credits(group, {k: budgets[k].counters[0] for k in keys}, figures)
        for key in (key for key in keys if key.account in group.stop_at_free):
            caps = () if self.has_grace(key) else included[key].all_caps
            budgets[key] = budgets[key]._replace(caps=caps)
        may_be_paid = [key for key in keys if included[key].may_pay_past and not key.is_free]
        terms = self._known_terms[group] = _Terms(month, budgets, included, may_be_paid, {})
        return terms

    def _fits(self, cost: Cost, payer: str, limits: Mapping[str, float]) -> bool:
        return all(self.paid(c, payer) + cost[c] <= limits.get(c, 0) + ROUNDING for c in cost)

    def _sort_again(self) -> None:
        for terms in self._known_terms.values():
            terms.paid_at.clear()

    async def _grant_grace(self, group: KeyGroup) -> None:
        """Note, once and for all, which keys an earlier release took past their free credits."""
        shared, record = self._shared, _grace_record(group.name)
        if not shared.record(record):
            await self.sync()
            if shared.joined and not shared.problem:
                meters = {key.fingerprint: self.allowance(key) for key in group.keys.values()}
                past = [name for name, m in meters.items() if m and m.used > (m.limit or 0)]
                await shared.update(record, lambda old: old or " ".join([self.month().name, *past]))

    def _pause_if_spent(self, group: KeyGroup, account: Account) -> None:
        """The rotation skips a paused account. If credits are left, the pause is lifted."""
        meter, now = self.allowance(group.keys[account.keys[0]]), self._shared.now()
        until = 0.0 if meter is None or meter.left else next_month(now)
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


def _amounts(
    key: PooledKey,
    budget: Budget,
    included: Included,
    price: Price,
    token_id: str | None,
    *,
    paid: bool,
) -> dict[str, float]:
    """What a call adds to the counters of credits, of free credits and of money."""
    amounts, stated = dict.fromkeys(budget.counters, price.credits), price.stated or FREE
    if included.counter:
        amounts[included.counter] = price.credits
    if included.money:
        listed = price.credits * (price.per_credit or 0)
        amounts[included.money.fields[0]] = stated.get(key.group.provider.currency, listed)
    if "USD" in stated:
        amounts[f"dollars {key.fingerprint}"] = stated["USD"]
    for currency, amount in (key.cost(price) or FREE).items():
        if paid:
            amounts[f"{_POOL} {currency}"] = amount
        if token_id:  # Also without a cap, since one may be set during the month.
            amounts[f"{_token(token_id)} {currency}"] = amount
    return amounts


def _pending(budget: Budget) -> str:
    """The counter of a key's credits that are in flight."""
    return f"pending {budget.counters[0]}"


def _cost_caps(cost: Cost | None, payer: str, limits: Mapping[str, float]) -> list[Cap]:
    return [Cap((f"{payer} {currency}",), limits.get(currency, 0)) for currency in cost or ()]


def _token(token_id: str | None) -> str:
    return f"token {token_id}"


def _grace_record(provider: str) -> str:
    return f"grace:{provider}"


@lru_cache(maxsize=2)
def _counters_on(day: int, counters: Callable[[str], Group]) -> Group:
    return counters(time.strftime("%Y-%m", time.gmtime(day * _DAY)))


def _key_budgets(
    ledger: Ledger, group: KeyGroup, month: Group, stored: str
) -> dict[PooledKey, Budget]:
    """An allowance also counts the keys that its account had earlier."""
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
    for fingerprint, key in group.keys.items():
        _, account, counter = entries[fingerprint]
        counters = f"key {counter}", f"account {account}", ALL_KEYS
        budgets[key] = Budget(ledger, month, counters, caps.get(account, ()))
    return budgets


def _entries(group: KeyGroup, month: Group, stored: str) -> Entries:
    """The stored entries, brought up to date with the group's keys."""
    usual = group.provider.key_variable or ""
    keys = {}
    for fingerprint, key in group.keys.items():
        # A new key often gets a deleted one's variable. Its label says that it is another.
        variable = " ".join(filter(None, (key.entry.api_key_env or usual, key.entry.account)))
        keys[fingerprint] = Entry(key.entry.id or variable, key.account.name, fingerprint)
    earlier = {fingerprint: marked(key.entry, WAS) for fingerprint, key in group.keys.items()}
    return Entries.decode(stored).following(month.name, keys, earlier)
