"""Which of a key's credits are included, that is, cost nothing more. The rest are paid.

    the key                                its included credits are
    has a price of 0                       all of them
    has a vendor that reports its plan     the plan's last figures, less what was spent since
    has another vendor with free credits   those, less what the pool has counted this month
    any other                              none

Free credits belong to an account. Keys with no `account` label may be of one account, so wherever
a bill could follow, they are taken to share them.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from searchpool.pool.keys import KeyGroup, PooledKey
from searchpool.providers.base import Price
from searchpool.scheduling.quota import Balance, Meter, Usage
from searchpool.state.store import ROUNDING, Cap

Room = Callable[[Cap], float]
"""How much more a cap allows."""


class Included(NamedTuple):
    """An account's included credits, as caps on the month's counters."""

    owner: str
    """The same for all keys that share them."""
    limit: float
    caps: tuple[Cap, ...] = ()
    money: Cap | None = None
    """A further cap, on the list price, if the vendor gives money rather than credits."""
    counter: str | None = None
    """Each call adds its credits to this, so that they still count once its key is removed."""
    may_pay_past: bool = True
    """False if the vendor is expected to refuse a call past them, so the pool need not check."""
    bills: bool = False
    """The vendor is known to answer such a call, and to bill it."""

    @property
    def all_caps(self) -> tuple[Cap, ...]:
        return (*self.caps, self.money) if self.money else self.caps

    def covers(self, price: Price, room: Room) -> bool:
        return self.left(price.per_credit, room) + ROUNDING >= (price.credits or 2 * ROUNDING)

    def left(self, per_credit: float | None, room: Room) -> float:
        left = min(map(room, self.caps), default=0)
        return min(left, room(self.money) / per_credit) if self.money and per_credit else left


def included_credits(
    group: KeyGroup, counters: Mapping[PooledKey, str], figures: Mapping[PooledKey, Usage]
) -> dict[PooledKey, Included]:
    """For each key, whatever its price. `figures` has those that were fetched this month."""
    provider, keys = group.provider, group.keys.values()
    if provider.free is None:
        return {key: Included(key.account.name, 0, bills=True) for key in keys}
    if provider.reports_included:
        return _by_plan(group, counters, figures)
    sharers = defaultdict(list)
    for key in keys:
        sharers[f"free {group.name} {key.account.name if key.entry.account else ''}"].append(key)
    found, limit = dict[PooledKey, Included](), provider.free_credits
    for owner, held in sharers.items():
        caps = Cap(tuple(counters[key] for key in held), limit), Cap((owner,), limit)
        money = Cap((f"{owner} money",), provider.free.money) if provider.free.money else None
        found |= dict.fromkeys(
            held, Included(owner, limit, caps, money, owner, bills=provider.free.then_billed)
        )
    return found


def _bills_past_plan(balance: Balance) -> bool:
    """Whether pay-as-you-go is on, and has credit left."""
    included, left = balance.included, balance.tightest.left
    return included is not None and (left is None or left > (included.left or 0))


def _by_plan(
    group: KeyGroup, counters: Mapping[PooledKey, str], figures: Mapping[PooledKey, Usage]
) -> dict[PooledKey, Included]:
    def spent_with(keys: Sequence[PooledKey]) -> Cap:
        """Their counters, and what those came to when the figures were fetched."""
        before = sum(figures[key].spend.key for key in keys if key in figures)
        return Cap(tuple(counters[key] for key in keys), before)

    balances = {key: usage.balance for key, usage in figures.items() if usage.balance}
    billable = {key for key, balance in balances.items() if _bills_past_plan(balance)}
    unlabelled = spent_with([key for key in billable if not key.entry.account])
    found = {}
    for key in group.keys.values():
        shared = key in billable and not key.entry.account
        fields, before = unlabelled if shared else spent_with(key.account_keys)
        if not (plan := key in balances and balances[key].included):
            # A free plan is assumed, except under a cap on cost, which must hold for certain.
            plan, before = Meter(0, 0 if group.has_cost_cap else group.provider.free_credits), 0
        found[key] = Included(
            key.account.name,
            plan.limit or 0,
            (Cap(fields, before + (plan.left or 0)),),
            may_pay_past=key in billable or group.has_cost_cap,
            bills=key in billable,
        )
    return found
