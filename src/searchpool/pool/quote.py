"""What a search would cost with each key group, and how fast that group can serve."""

from typing import NamedTuple

from searchpool.models import Cost
from searchpool.pool.keys import KeyGroup
from searchpool.pool.operations.search import SearchCall
from searchpool.scheduling.rate import Limit


class Quote(NamedTuple):
    provider: str
    credits: float
    cost: Cost | None
    """With the group's dearest key. None if unknown."""
    query: str
    """As it would be sent."""
    per_second: float
    burst: int
    credits_left: float | None


def quote(call: SearchCall, group: KeyGroup, credits_left: float | None, now: float) -> Quote:
    credits, keys = call.price(group), group.keys.values()
    costs = [key.cost(credits, call.credit_price(group)) for key in keys]
    known = [cost for cost in costs if cost is not None]
    accounts = {key.account.name: key.account for key in keys}.values()
    limits = [[*filter(None, (each.limit, each.learned_limit(now)))] for each in accounts]
    return Quote(
        group.name,
        credits,
        max(known, key=lambda cost: sum(cost.values())) if known == costs else None,
        call.queries(group)[0],
        sum(min(map(_per_second, both)) for both in limits),
        sum(min(min(each.burst, each.starts or each.burst) for each in both) for both in limits),
        credits_left,
    )


def _per_second(limit: Limit) -> float:
    return 1 / max(limit.interval, limit.window / limit.starts if limit.starts else 0)
