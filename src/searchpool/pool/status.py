"""Reports on the pool: its status, and what a search would cost in a dry run."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal, NamedTuple

from searchpool.config.snapshot import BrokenKey
from searchpool.errors import ConfigError, SearchError
from searchpool.messages import Message, message_of
from searchpool.models import Cost, KeyStatus, PoolStatus, ProviderStatus, Quota, SearchRequest
from searchpool.pool.budgets import Hold
from searchpool.pool.core import Pool
from searchpool.pool.failure import broken_attempts, explain_failure, held_obstacle, known_obstacle
from searchpool.pool.keys import KeyGroup, PooledKey, Rates, rates
from searchpool.pool.outlook import Outlook
from searchpool.pool.request import Request
from searchpool.pool.routing import usual_groups
from searchpool.pool.search import Search
from searchpool.pool.stats import Minute
from searchpool.providers.base import next_month
from searchpool.providers.settings import KeyEntry
from searchpool.scheduling.health import Health
from searchpool.scheduling.quota import Meter

_SHORTEST_TREND_SECONDS = 3600
_LONGEST_FORECAST_SECONDS = 366 * 86_400
_LATEST_MOMENT = 10**11
"""A damaged record may hold a time that `datetime` cannot."""
_DEAD = ("bad_key", "quota")

Replay = int | SearchError
"""Under `cache_only`: how many entries the cache has, or why it cannot be read."""


class Quote(NamedTuple):
    """What a search would cost with one group of keys, and how fast that group can serve."""

    provider: str
    credits: float
    cost: Cost | None
    """With the group's most expensive key. None if it is unknown."""
    query: str
    """As it would be sent."""
    per_second: float
    burst: int
    credits_left: float | None


class Report:
    def __init__(self, pool: Pool, request: Request) -> None:
        self._pool = pool
        self._request = request
        self._keys = request.keys
        self._shared = pool.shared
        self._budgets = pool.budgets
        self._now = pool.shared.now()
        self._quotas = {k: q for k in self._keys.by_id.values() if (q := self._key_quota(k))}
        self._messages: list[str | None] = []

    @cached_property
    def _outlook(self) -> Outlook:
        """It looks at every key, and a dry run makes a report for each line."""
        return Outlook(self._pool, self._keys)

    def status(
        self, minutes: Sequence[Minute], config_problem: str | None, replay: Replay | None
    ) -> PoolStatus:
        snapshot, shared = self._keys.snapshot, self._shared
        outlook = self._outlook
        failure, caveat = self._verdict() if replay is None else _replay_verdict(replay)
        warnings = [config_problem, caveat, *snapshot.warnings]
        warnings += outlook.warnings() if replay is None else ()
        if shared.problem:
            warnings.append(Message("not_shared", why=shared.problem))
            if any(self._budgets.usage(key).balance for key in self._keys.by_id.values()):
                warnings.append(Message("usage_not_shared"))
        providers = tuple(self._provider(name, minutes) for name in snapshot.setups)
        return PoolStatus(
            working=failure is None,
            problem=failure and self._said(message_of(failure)),
            keyless=snapshot.keyless,
            may_bill=any(key.may_bill for provider in providers for key in provider.keys),
            free_searches_left=outlook.searches_left,
            free_searches_low=outlook.is_low,
            outlook=(outlook.billing(), *outlook.free_searches()) if replay is None else (),
            providers=providers,
            store=shared.store.name,
            warnings=tuple(filter(None, warnings)),
            reason=failure and failure.reason,
            caveat=caveat,
            breakers=tuple(self._breakers()),
            messages=tuple(m for m in (*self._messages, *warnings) if isinstance(m, Message)),
        )

    def quote(self, asked: SearchRequest) -> list[Quote]:
        search = Search(self._request, asked)
        tiers, chosen, kept = search.order()

        def rank(group: KeyGroup) -> tuple[bool, bool]:
            paid = len(self._budgets.paid_keys(group, search.price)) == len(group.keys)
            return (False, False) if group.name in chosen else (paid, group.name in kept)

        return [self._quote(search, g) for tier in tiers for g in sorted(tier, key=rank) if g.keys]

    def _quote(self, search: Search, group: KeyGroup) -> Quote:
        price, keys = search.price(group), group.keys.values()
        costs = [key.cost(price) for key in keys]
        known = [cost for cost in costs if cost is not None]
        limits = [(a.limit, a.learned_limit(self._now) or a.limit) for a in group.rotation.accounts]
        return Quote(
            group.name,
            price.credits,
            max(known, key=lambda cost: sum(cost.values())) if known == costs else None,
            search.queries(group)[0],
            sum(1 / max(limit.spacing for limit in both) for both in limits),
            sum(min(min(x.burst, x.starts or x.burst) for x in both) for both in limits),
            self._credits_left(group),
        )

    def _credits_left(self, group: KeyGroup) -> float | None:
        """None unless it is known for every account."""
        keys = group.keys.values()
        if all(self._budgets.hold_on_paying(key) for key in keys):
            return (self._outlook.of_keys(keys) or Meter(0, 0)).left
        if len({key.account for key in keys if key in self._quotas}) < len(group.rates):
            return None
        total = _total([*map(self._account_quota, self._by_account(keys))])
        return total.left if total else None

    def _by_account(self, keys: Iterable[PooledKey]) -> list[list[PooledKey]]:
        """The keys whose quota is known, in lists of those that share it."""
        by_owner = defaultdict(list)
        for key in filter(self._quotas.get, keys):
            shares = key.account in key.group.stop_at_free
            by_owner[self._budgets.included(key).owner if shares else key.account.name].append(key)
        return list(by_owner.values())

    def _said(self, message: str | None) -> str | None:
        """Note a message for translation, since a model's field keeps only its English."""
        self._messages.append(message)
        return message

    def _verdict(self) -> tuple[SearchError | None, Message | None]:
        """Why search is not working, or else any doubt that it is. Both follow the keys' states."""
        try:
            groups = usual_groups(self._keys)
        except SearchError as error:
            return error, None
        keys = [key for group in groups for key in group.keys.values()]
        if serving := [key for key in keys if "reason" not in self._state(key)]:
            # Too few failures to open a breaker, since one bad query may have caused them all.
            doubtful = all(self._health(key).failures for key in serving)
            return None, Message("unconfirmed") if doubtful else None
        now, problem = self._now, self._shared.problem
        held_back = {
            key: held_obstacle(key, now, self._hold(key) or "allowance", problem)
            for key in keys
            if key.account.paused_until <= now and (self._is_uncounted(key) or self._hold(key))
        }
        obstacles = [known_obstacle(group, now, held_back) for group in groups]
        return explain_failure(obstacles, broken_attempts(groups)), None

    def _breakers(self) -> Iterator[dict[str, Any]]:
        for group in self._keys.groups:
            if (breaker := group.health(self._now)).cause:
                yield {
                    "provider": group.name,
                    "keys": [key.id for key in group.keys.values()],
                    "message": breaker.detail,
                    "until": _moment(max(self._now, breaker.usable_at)),
                }

    def _health(self, key: PooledKey) -> Health:
        return key.group.rotation.health(key.fingerprint, self._now)

    def _hold(self, key: PooledKey) -> Hold | None:
        """What rules out a search that sets no option."""
        provider = key.group.provider
        return self._budgets.hold(key, provider.usual_price) if provider.searches else None

    def _is_uncounted(self, key: PooledKey) -> bool:
        """Whether the key has a cap, which cannot be kept since the store is away."""
        has_cap = (key.group.has_cost_cap and not key.is_free) or self._budgets.of(key).caps
        return bool(self._shared.problem and has_cap)

    def _provider(self, name: str, minutes: Sequence[Minute]) -> ProviderStatus:
        groups = [group for group in self._keys.groups if group.name == name]
        keys = {key: self._key(key) for group in groups for key in group.keys.values()}
        broken = [self._broken_key(group, key) for group in groups for key in group.broken_keys]
        accounts = self._by_account(keys)
        # An account whose keys are all refused is left out, since its credits cannot be used.
        usable = [held for held in accounts if any(keys[key].reason != "bad_key" for key in held)]
        total, included = _total([*map(self._account_quota, usable)]), self._outlook.of_keys(keys)
        unlabelled = {self._quotas[key].source for key, *_ in accounts if not key.entry.account}
        latency = self._pool.health.latency(groups[0])
        renewal = self._renewal(groups[0], total)
        return ProviderStatus(
            name=name,
            keys=(*keys.values(), *broken),
            quota=total,
            included_left=included and included.left,
            included_limit=included and included.limit,
            quota_may_overlap="vendor" in unlabelled and len(accounts) > 1,
            runs_out_at=self._forecast(total, [m for m in minutes if m.provider == name], renewal),
            renews_at=_moment(renewal) if renewal else None,
            usual_ms=round(latency.mean * 1000) if 0 < latency.mean < math.inf else None,
        )

    def _key(self, key: PooledKey) -> KeyStatus:
        learned, included = key.account.learned_limit(self._now), self._outlook.of_key(key)
        return KeyStatus(
            id=key.id,
            **self._state(key),
            **_settings(key.entry, key.group.rates[key.account.name]),
            origin=key.origin,
            anonymous=key.group.anonymous,
            learned_rpm=round(60 / learned.interval, 2) if learned else None,
            quota=self._quotas.get(key),
            included_left=included and included.left,
            included_limit=included and included.limit,
            may_bill=self._outlook.may_bill(key),
            credits_this_month=self._budgets.spend(key).key,
            dollars_this_month=round(self._budgets.dollars(key), 6) or None,
            usage_problem=self._said(self._budgets.usage(key).problem),
        )

    def _broken_key(self, group: KeyGroup, key: BrokenKey) -> KeyStatus:
        settings = _settings(key.entry, rates([key.entry], group.provider, anonymous=False))
        message = self._said(key.message)
        return KeyStatus(id=key.id, state="missing", reason="config", message=message, **settings)

    def _state(self, key: PooledKey) -> dict[str, Any]:
        health, account, now = self._health(key), key.account, self._now
        is_paused = account.paused_until > now
        if not is_paused and self._is_uncounted(key):
            return self._resting("outage", Message("cannot_count"))
        if hold := "allowance" if is_paused else health.cause not in _DEAD and self._hold(key):
            if hold != "allowance":
                why = Message("held_by_cost" if hold == "cost" else "held_unpriced")
            elif account in key.group.stop_at_free:
                why = Message("free_credits_used", id=key.id)
            else:
                code = "allowance_used" if is_paused else "allowance_short"
                why = Message(code, allowance=key.group.allowances[account])
            return self._resting("allowance", why, next_month(now))
        if not health.cause:  # No key serves while its provider's breaker is open.
            health = key.group.health(now)
        if health.cause:
            return self._resting(health.cause, health.detail, max(now, health.usable_at))
        if (free_at := account.free_at(now)) > now:
            return {"state": "busy", "until": _moment(free_at)}
        return {"state": "ready"}

    def _resting(self, reason: str, why: str, until: float | None = None) -> dict[str, Any]:
        return {
            "state": "cooling" if reason in ("rate_limit", "outage") else "parked",
            "reason": reason,
            "message": self._said(why),
            "until": until and _moment(until),
        }

    def _key_quota(self, key: PooledKey) -> Quota | None:
        """The vendor's figures or the allowance, whichever ends first.

        If the vendor has since said that the key is spent, its word stands.
        """
        health, quotas = self._health(key), []
        if balance := self._budgets.balance(key):
            meter, fetched_at = balance.tightest, self._budgets.usage(key).fetched_at
            is_outdated = health.cause == "quota" and fetched_at <= health.since
            if is_outdated and meter.left and meter.left >= key.group.config.quota_reserve_credits:
                meter = meter.plus(meter.left)
            quotas.append(_quota(meter, "vendor", as_of=_moment(fetched_at), plan=balance.plan))
        allowance = self._budgets.allowance(key)
        if allowance and health.cause == "quota":
            allowance = allowance.plus(allowance.left or 0)
        if allowance and (allowance.used or not self._shared.problem):  # 0 may mean unread.
            quotas.append(_quota(allowance, "allowance"))
        return min(quotas, key=_what_is_left, default=None)

    def _account_quota(self, keys: Sequence[PooledKey]) -> Quota:
        """An account's own figures, unless its keys' caps add up to less.

        Nothing is left through a key that is refused or spent.
        """
        alive = [key for key in keys if self._health(key).cause not in _DEAD]
        quotas = [self._quotas[key] for key in alive or keys]
        quota, balance = quotas[0], self._budgets.balance((alive or keys)[0])
        if balance and quota.source == "vendor" and balance.tightest is balance.key:
            whole = _quota(balance.account, "vendor", as_of=quota.as_of, plan=quota.plan)
            quota = min(whole, _total(quotas) or whole, key=_what_is_left)
        if alive or quota.left is None:
            return quota
        return quota.model_copy(update={"left": 0, "used": quota.limit})

    def _renewal(self, group: KeyGroup, quota: Quota | None) -> float | None:
        if quota is None or quota.limit is None:
            return None
        if quota.source == "allowance":
            return next_month(self._now)
        return group.provider.quota_resets_at(self._now)

    def _forecast(
        self, quota: Quota | None, minutes: Sequence[Minute], renewal: float | None
    ) -> datetime | None:
        spent = sum(minute.counts.get("credits", 0) for minute in minutes)
        if not (quota and quota.left and spent):
            return None
        seconds = quota.left / spent * max(_SHORTEST_TREND_SECONDS, self._now - minutes[0].start)
        horizon = renewal or self._now + _LONGEST_FORECAST_SECONDS
        return _moment(self._now + seconds) if self._now + seconds < horizon else None


def _replay_verdict(replay: Replay) -> tuple[SearchError | None, Message | None]:
    if isinstance(replay, SearchError):
        return replay, None
    if replay:
        return None, Message("cache_only_on")
    return ConfigError(Message("cache_only_empty")), None


def _settings(entry: KeyEntry, limits: Rates) -> dict[str, Any]:
    named = {"variable": entry.api_key_env, "account": entry.account, "remark": entry.remark}
    return named | limits._asdict()


def _quota(meter: Meter, source: Literal["vendor", "allowance"], **facts: Any) -> Quota:
    return Quota(used=meter.used, limit=meter.limit, left=meter.left, source=source, **facts)


def _what_is_left(quota: Quota) -> float:
    return math.inf if quota.left is None else quota.left


def _total(quotas: Sequence[Quota]) -> Quota | None:
    if len(quotas) <= 1:
        return quotas[0] if quotas else None
    bounded = all(quota.limit is not None for quota in quotas)
    return Quota(
        used=sum(quota.used for quota in quotas),
        limit=sum(quota.limit or 0 for quota in quotas) if bounded else None,
        left=sum(quota.left or 0 for quota in quotas) if bounded else None,
        source="vendor" if any(quota.source == "vendor" for quota in quotas) else "allowance",
        as_of=min((quota.as_of for quota in quotas if quota.as_of), default=None),
    )


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(min(_LATEST_MOMENT, seconds)), UTC)
