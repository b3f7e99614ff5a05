"""What each key and account has spent this month, and what that leaves of its quota."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from searchpool.config.resolve import WAS, marked
from searchpool.models import Bill, priced
from searchpool.pool.keys import KeyGroup, PooledKey
from searchpool.providers.base import next_month
from searchpool.scheduling.quota import Balance, Entries, Entry, Meter, Spend, Usage
from searchpool.scheduling.rotation import Account
from searchpool.state.ledger import MONTH_KEPT_SECONDS, Charge, Group, Ledger
from searchpool.state.shared import SharedState
from searchpool.state.store import ROUNDING, Cap

_DAY = 86_400
_ITEMISED = "itemised "
"""Before a field's name: the part of it that `Spending` has counted too."""

_decode_usage = lru_cache(maxsize=4096)(Usage.decode)


class _Allowances(NamedTuple):
    """How one group's allowances are counted in one month."""

    month: Group
    record: str
    """The stored entries from which these were worked out."""
    counters: dict[str, str]
    caps: dict[Account, tuple[Cap, ...]]


class Accounting:
    def __init__(self, shared: SharedState, ledger: Ledger) -> None:
        self._shared = shared
        self._ledger = ledger
        self._allowances: WeakKeyDictionary[KeyGroup, _Allowances] = WeakKeyDictionary()
        self._followed: WeakKeyDictionary[KeyGroup, Group] = WeakKeyDictionary()
        self._counted_at = 0.0
        self.in_flight: dict[object, tuple[PooledKey, float]] = {}
        """The key and the credits of each call that is counted and has not ended."""

    def count(self, key: PooledKey, credits: float, at: float, *, prepaid: bool) -> None:
        """Add a call's credits to the month of `at`.

        If it is `prepaid`, `charge` has already added them to the key's and the account's totals.
        """
        month = _month_of(int(at // _DAY))
        own, account = self._fields(key, month)
        fields = () if prepaid else (own, account)
        self._ledger.add(month, dict.fromkeys((*fields, _ITEMISED + own), credits))

    def count_dollars(self, key: PooledKey, dollars: float) -> None:
        field = f"dollars {key.fingerprint}"
        self._ledger.add(self.month(), {field: dollars, _ITEMISED + field: dollars})

    def month(self) -> Group:
        """The counters of this calendar month, in UTC."""
        return _month_of(int(self._shared.now() // _DAY))

    async def sync(self) -> None:
        """Save this process's spend, and learn that of the others."""
        month = self.month()
        await self._ledger.totals(month)  # First, since a store that takes no write may be read.
        await self._ledger.flush()

    async def recount(self, groups: Sequence[KeyGroup], unless_since: float) -> None:
        """Read what is left of these groups' allowances, and pause the accounts that have none."""
        if not (capped := [group for group in groups if group.allowances]):
            return
        if not unless_since < self._counted_at <= (now := self._shared.now()):
            self._counted_at = now = self._shared.now()
            await self.sync()
        for group in capped:
            await self._follow(group, self.month())
            for account in group.allowances:
                self._pause_if_spent(group, account, now)

    def affords(self, key: PooledKey, credits: float) -> bool:
        """As far as this process knows."""
        meter = self.allowance(key)
        return meter is None or (meter.left or 0) + ROUNDING >= credits

    async def charge(self, key: PooledKey, credits: float) -> tuple[Charge, bool | None]:
        """Count a call before it is made, as `Ledger.charge` does."""
        month = self.month()
        await self._follow(key.group, month)
        charge = Charge(month, self._fields(key, month), credits)
        charged = await self._ledger.charge(charge, self._of(key.group, month).caps[key.account])
        if charged is False:
            self._pause_if_spent(key.group, key.account, self._shared.now())
        return charge, charged

    async def settle(self, key: PooledKey, charge: Charge, credits: float) -> None:
        await self._ledger.settle(charge, credits)
        if key.account.paused_until:
            self._pause_if_spent(key.group, key.account, self._shared.now())

    def allowance(self, key: PooledKey) -> Meter | None:
        if (allowance := key.group.allowances.get(key.account)) is None:
            return None
        month, known = self.month(), self._ledger.known
        caps = self._of(key.group, month).caps[key.account]
        used = max(sum(known(month, field) for field in cap.fields) for cap in caps)
        return Meter(round(used, 6), allowance)

    def spend(self, key: PooledKey) -> Spend:
        month = self.month()
        own, account = (self._ledger.known(month, field) for field in self._fields(key, month))
        return Spend(month.name, round(own, 6), round(account, 6))

    def settled_spend(self, key: PooledKey) -> Spend:
        """Without our calls in flight, which the vendor's figures may not include yet."""
        spend, calls = self.spend(key), self.in_flight.values()
        own = sum(credits for other, credits in calls if other.fingerprint == key.fingerprint)
        account = sum(credits for other, credits in calls if other.account.name == key.account.name)
        return Spend(spend.month, spend.key - own, spend.account - account)

    def dollars(self, key: PooledKey) -> float:
        return self._ledger.known(self.month(), f"dollars {key.fingerprint}")

    async def unitemised(self, month: str, keys: Iterable[PooledKey]) -> list[Bill]:
        """What release 0.1.0 counted, and what was prepaid for calls that have not ended."""
        totals = await self._ledger.totals(Group(f"spent:{month}", MONTH_KEPT_SECONDS))
        rest = {f: round(n - totals.get(_ITEMISED + f, 0), 6) for f, n in totals.items()}
        owners = {
            field: key
            for key in keys
            for field in (f"key {key.fingerprint}", self._fields(key, self.month())[0])
        }
        bills = []
        for field, credits in rest.items():
            if field.startswith("key ") and credits > 0:
                counter = field.removeprefix("key ")
                dollars = rest.get(f"dollars {counter}", 0)
                stated = priced(1, dollars, "USD") if dollars > 0 else None
                if key := owners.get(field):
                    cost = key.cost(credits, key.group.provider.credit_price(), stated)
                    bills.append(Bill(key.group.name, key.id, credits, cost))
                else:  # Its vendor is unknown too, so its credits are added to no other's.
                    name = f"(key {counter[:8]})"
                    bills.append(Bill(name, name, credits, stated))
        return bills

    def usage(self, key: PooledKey) -> Usage:
        """The vendor's last figures."""
        return _decode_usage(self._shared.record(key.usage_record))

    def balance(self, key: PooledKey) -> Balance | None:
        """The same, counted down by what the pool has spent since."""
        usage = self.usage(key)
        return usage.counted_down(self.spend(key)) if usage.balance else None

    def _fields(self, key: PooledKey, month: Group) -> tuple[str, str]:
        counter = key.fingerprint
        if key.group.allowances:
            counter = self._of(key.group, month).counters[counter]
        return f"key {counter}", f"account {key.account.name}"

    def _pause_if_spent(self, group: KeyGroup, account: Account, now: float) -> None:
        """So that choosing a key does not look at it. A `recount` may lift the pause."""
        meter = self.allowance(group.keys[account.keys[0]])
        until = 0.0 if meter and meter.left else next_month(now)
        if until != account.paused_until:
            group.rotation.pause(account, until, now)

    async def _follow(self, group: KeyGroup, month: Group) -> None:
        """Save which counter each key has, once for each edit and month."""
        shared = self._shared
        if self._followed.get(group) != month and shared.joined and not shared.problem:
            await shared.update(
                group.entries_record, lambda old: _entries(group, month, old).encode()
            )
            self._followed[group] = month

    def _of(self, group: KeyGroup, month: Group) -> _Allowances:
        found, record = self._allowances.get(group), self._shared.record(group.entries_record)
        if found is None or (found.month, found.record) != (month, record):
            seen = _entries(group, month, record).seen
            members = defaultdict(set)
            for entry in seen.values():
                members[entry.account].add(f"key {entry.counter}")
            # The account's own field may hold keys that release 0.1.0 counted and are now gone.
            caps: dict[Account, tuple[Cap, ...]] = {
                a: (Cap(tuple(sorted(members[a.name])), most), Cap((f"account {a.name}",), most))
                for a, most in group.allowances.items()
            }
            counters = {fingerprint: entry.counter for fingerprint, entry in seen.items()}
            found = self._allowances[group] = _Allowances(month, record, counters, caps)
        return found


def _entries(group: KeyGroup, month: Group, stored: str) -> Entries:
    usual = group.provider.key_variable or ""
    keys = {
        fingerprint: Entry(
            key.entry.id or key.entry.api_key_env or usual, key.account.name, fingerprint
        )
        for fingerprint, key in group.keys.items()
    }
    earlier = {fingerprint: marked(key.entry, WAS) for fingerprint, key in group.keys.items()}
    return Entries.decode(stored).following(month.name, keys, earlier)


@lru_cache(maxsize=1)
def _month_of(day: int) -> Group:
    return Group(time.strftime("spent:%Y-%m", time.gmtime(day * _DAY)), MONTH_KEPT_SECONDS)
