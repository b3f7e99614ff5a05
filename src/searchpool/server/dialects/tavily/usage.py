"""Credits in Tavily's form: what one call cost, and the whole pool's for `GET /usage`.

Figures are whole numbers, because typed clients refuse `2.0`.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from searchpool.model import Attempt
from searchpool.status import ProviderStatus

PLAN = "searchpool"


def write_cost(attempts: Iterable[Attempt]) -> dict[str, int]:
    return {"credits": round(sum(attempt.credits for attempt in attempts))}


def write_usage(providers: Sequence[ProviderStatus]) -> dict[str, Any]:
    """The pool as one account, which has a limit only if every provider in it has."""
    each = {provider.name: _meter(provider) for provider in providers}
    limits = [meter["limit"] for meter in each.values()]
    used = sum(meter["usage"] for meter in each.values())
    limit = None if None in limits else sum(limits)
    return {
        "key": {"usage": used, "limit": limit},
        "account": {
            "current_plan": PLAN,
            "plan_usage": used,
            "plan_limit": limit,
            "paygo_usage": 0,
            "paygo_limit": None,
        },
        "providers": each,
    }


def _meter(provider: ProviderStatus) -> dict[str, Any]:
    quota = provider.quota
    if quota is None:
        return {"usage": round(sum(key.credits_this_month for key in provider.keys)), "limit": None}
    return {
        "usage": round(quota.used),
        "limit": None if quota.limit is None else round(quota.limit),
        "may_overlap": provider.quota_may_overlap,
    }
