"""Where the user stands: what can be billed, how many free searches are left, and for how long.

All of it comes from what this process knows, without asking the store or a vendor.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from searchpool.errors import SearchError
from searchpool.messages import Message
from searchpool.models import figure, format_cost
from searchpool.pool.core import Pool
from searchpool.pool.keys import KeyGroup, KeySet, PooledKey
from searchpool.pool.routing import eligible_groups
from searchpool.providers.base import next_month, utc_day
from searchpool.scheduling.quota import Meter

_DAY = 86_400
_LOW_SHARE = 0.1
_NOTICE_SECONDS = 3600
_NOTICED_AT = "noticed"
_SEARCHES_BETWEEN_LOOKS = 20


class Outlook:
    def __init__(self, pool: Pool, keys: KeySet) -> None:
        self._pool, self._keys, self._budgets = pool, keys, pool.budgets
        now = pool.shared.now()
        self._renews_at = next_month(now)
        groups: list[KeyGroup] = []
        with suppress(SearchError):
            groups = eligible_groups(keys, keys.config.default_provider)
        self._groups = [group for group in groups if not group.is_keyless_tier]

        meters = {group: self.of_keys(group.keys.values()) for group in self._groups}
        counted = [(m, g.provider.usual_price.credits) for g, m in meters.items() if m and m.limit]
        self._total = int(sum((meter.limit or 0) // each for meter, each in counted))
        self._left = int(sum(round(meter.left or 0, 3) // each for meter, each in counted))
        # A team's gateway has limits, but only its own admin can see them.
        self._is_unlimited = any(
            g.provider.relays or not self.of_key(k) for g in self._groups for k in g.keys.values()
        )
        self.searches_left = None if self._is_unlimited or not self._total else self._left
        # The rate is that of the month so far, or that of today if it is higher.
        days = max(1.0, time.gmtime(now).tm_mday - 1 + now % _DAY / _DAY)
        today = sum(
            pool.stats.credits_today(g.name) / g.provider.usual_price.credits for g in self._groups
        )
        a_day = max((self._total - self._left) / days, today)
        self._runs_out_at = now + self._left / a_day * _DAY if a_day else math.inf
        is_short = self._left < _LOW_SHARE * self._total or self._runs_out_at < self._renews_at
        self.is_low = self.searches_left is not None and is_short

    def of_key(self, key: PooledKey) -> Meter | None:
        """The included credits that the key can use. None if they have no known limit."""
        budgets, balance = self._budgets, self._budgets.balance(key)
        meters = [self._included(key), budgets.allowance(key), balance and balance.tightest]
        bounded = [meter for meter in meters if meter and meter.limit is not None]
        meter = min(bounded, key=lambda meter: meter.left or 0, default=None)
        if meter and self._pool.health.of(key).cause in ("quota", "bad_key"):
            return Meter(meter.limit or 0, meter.limit)
        return meter and Meter(min(meter.used, meter.limit or 0), meter.limit)

    def of_keys(self, keys: Iterable[PooledKey]) -> Meter | None:
        """The total, which counts shared credits once and leaves out the keys that are refused."""
        by_owner: dict[str, dict[object, Meter]] = defaultdict(dict)
        whole: dict[str, Meter | None] = {}
        for key in keys:
            if self._pool.health.of(key).cause != "bad_key" and (meter := self.of_key(key)):
                shares = not key.is_free or key.account in key.group.stop_at_free
                owner = self._budgets.included(key).owner if shares else key.account.name
                best = by_owner[owner].get(key.account, meter)
                by_owner[owner][key.account] = max(best, meter, key=lambda m: m.left or 0)
                whole[owner] = self._included(key) or self._budgets.allowance(key)
        totals = []
        for owner, parts in by_owner.items():
            summed, shared = _sum(parts.values()), whole[owner]
            if shared and len(parts) > 1:  # Each key may see all that they share.
                limit = min(summed.limit or 0, shared.limit or 0)
                summed = Meter(limit - min(summed.left or 0, shared.left or 0), limit)
            totals.append(summed)
        return _sum(totals) if totals else None

    def may_bill(self, key: PooledKey) -> bool:
        """Whether the pool would go on to pay with this key, and the vendor is known to let it."""
        budgets, terms = self._budgets, self._budgets.included(key)
        included, allowance = self._included(key), budgets.allowance(key)
        if included is None or budgets.hold_on_paying(key):
            return False
        if allowance and (key.account in key.group.stop_at_free or not allowance.left):
            return False
        if allowance and self._allowed[terms.owner] <= (included.left or 0):
            return False
        # A vendor that has answered past its free credits shows that the user has bought more.
        return terms.bills or bool(terms.counter and included.used > terms.limit + 1)

    def billing(self) -> Message:
        keys, limits = self._keys.by_id.values(), self._keys.config.max_monthly_cost
        names = tuple(dict.fromkeys(key.group.name for key in keys if self.may_bill(key)))
        if names and limits is not None:
            paid = format_cost({c: x for c in limits if (x := self._budgets.paid(c)) > 0})
            return Message("may_bill_capped", names=names, cap=format_cost(limits), paid=paid)
        if names:
            return Message("may_bill", names=names)
        unseen = tuple(dict.fromkeys(key.group.name for key in keys if self._may_be_prepaid(key)))
        return Message("no_bill_unless", names=unseen) if unseen else Message("no_bill")

    def free_searches(self) -> Iterator[Message]:
        """How many are left, and whether they last."""
        renewal = utc_day(self._renews_at)
        if self._is_unlimited or not self._groups:
            yield Message("free_unlimited") if self._groups else Message("free_keyless")
        elif not self._total:
            yield Message("free_none")
        elif not self._left:
            yield Message("free_used", total=figure(self._total), renewal=renewal)
        else:
            yield Message("free_left", left=figure(self._left), total=figure(self._total))
            if self._runs_out_at < self._renews_at:
                yield Message("free_runs_out", day=utc_day(self._runs_out_at), renewal=renewal)
            else:
                yield Message("free_lasts", renewal=renewal)

    def warnings(self) -> Iterator[Message]:
        if self.is_low:
            yield Message("free_low", facts=tuple(self.free_searches()))
        for group in self._keys.groups:
            keys = [key for key in group.keys.values() if key.account in group.stop_at_free]
            meter, renewal = self.of_keys(keys) or Meter(), utc_day(self._renews_at)
            if paying := [key for key in keys if self._budgets.has_grace(key)]:
                yield Message("stops_next_month", provider=group.name, day=renewal, id=paying[0].id)
            elif meter.left and meter.left < _LOW_SHARE * (meter.limit or 0):
                left = figure(meter.left)
                yield Message("stops_soon", provider=group.name, left=left, id=keys[0].id)

    def _included(self, key: PooledKey) -> Meter | None:
        return None if key.is_free else self._budgets.included_meter(key)

    def _may_be_prepaid(self, key: PooledKey) -> bool:
        """Whether the pool would spend credits that the user has bought, and cannot see any."""
        balance, budgets = self._budgets.usage(key).balance, self._budgets
        is_capped = budgets.allowance(key) or budgets.hold_on_paying(key)
        return not (key.is_free or is_capped or (balance and balance.included))

    @cached_property
    def _allowed(self) -> dict[str, float]:
        """What the allowances leave to the keys that share included credits, by their owner."""
        allowed: dict[str, float] = defaultdict(float)
        for key in {key.account: key for key in self._keys.by_id.values()}.values():
            meter = self._budgets.allowance(key)
            allowed[self._budgets.included(key).owner] += (meter.left or 0) if meter else math.inf
        return allowed


class LowCreditNotices:
    """Puts the outlook's warnings in a result, at most once an hour across all processes."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._revision = 0
        self._searches_to_skip = 0
        self._looked_at = 0

    async def due(self, keys: KeySet) -> Sequence[Message]:
        """Call this after each search that a vendor has answered."""
        shared, revision = self._pool.shared, self._pool.budgets.revision
        self._searches_to_skip -= 1
        # The outlook looks at every key, so it is not worked out for every search.
        too_soon = self._searches_to_skip > 0 or int(shared.now()) == self._looked_at
        if (too_soon and revision == self._revision) or self._is_recent(shared.record(_NOTICED_AT)):
            return ()
        self._looked_at = int(shared.now())
        self._revision = revision
        self._searches_to_skip = max(len(keys.by_id), _SEARCHES_BETWEEN_LOOKS)
        warnings = tuple(Outlook(self._pool, keys).warnings())
        return warnings if warnings and await shared.update(_NOTICED_AT, self._claim) else ()

    def _claim(self, old: str) -> str:
        return old if self._is_recent(old) else str(int(self._pool.shared.now()))

    def _is_recent(self, moment: str) -> bool:
        return moment.isdecimal() and abs(self._pool.shared.now() - int(moment)) < _NOTICE_SECONDS


def _sum(meters: Iterable[Meter]) -> Meter:
    used, limits = zip(*((meter.used, meter.limit or 0) for meter in meters), strict=True)
    return Meter(round(sum(used), 6), sum(limits))
