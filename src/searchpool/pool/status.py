"""Reports on the pool: its status, and what a search would cost in a dry run."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from searchpool.config.snapshot import BrokenKey
from searchpool.errors import ConfigError, SearchError
from searchpool.messages import Message, message_of
from searchpool.models import Cost, KeyStatus, PoolStatus, ProviderStatus, Quota, SearchRequest
from searchpool.pool.budgets import Hold
from searchpool.pool.core import Pool
from searchpool.pool.failure import broken_attempts, explain_failure, held_obstacle, known_obstacle
from searchpool.pool.keys import KeyGroup, PooledKey, rates
from searchpool.pool.outlook import Outlook
from searchpool.pool.request import Request
from searchpool.pool.routing import usual_groups
from searchpool.pool.search import Search
from searchpool.pool.stats import Minute
from searchpool.providers.base import next_month
from searchpool.scheduling.health import Health
from searchpool.scheduling.quota import Balance, Meter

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
        self._outlook = Outlook(pool, request.keys)
        self._messages: list[str | None] = []

    def status(
        self, minutes: Sequence[Minute], config_problem: str | None, replay: Replay | None
    ) -> PoolStatus:
        snapshot, shared = self._keys.snapshot, self._shared
        failure, caveat = self._verdict() if replay is None else _replay_verdict(replay)
        warnings = [config_problem, caveat, *snapshot.warnings]
        outlook = self._outlook
        sentences = (outlook.billing(), *outlook.free_searches()) if replay is None else ()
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
            outlook=sentences,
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
        accounts = {key.account.name: key.account for key in keys}.values()
        limits = [[*filter(None, (a.limit, a.learned_limit(self._now)))] for a in accounts]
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
        by_account = self._by_account(keys)
        total = _total([self._usable_quota(held) for held in by_account.values()])
        known = {key.account for held in by_account.values() for key, _ in held}
        return total.left if total and len(known) == len(group.rates) else None

    def _by_account(self, keys: Iterable[PooledKey]) -> dict[str, list[tuple[PooledKey, Quota]]]:
        by_account = defaultdict(list)
        for key in keys:
            if quota := self._key_quota(key):
                shares = key.account in key.group.stop_at_free
                owner = self._budgets.included(key).owner if shares else key.account.name
                by_account[owner].append((key, quota))
        return by_account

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
        has_cost_cap = key.group.config.max_monthly_cost is not None and not key.is_free
        return bool(self._shared.problem and (has_cost_cap or self._budgets.of(key).caps))

    def _provider(self, name: str, minutes: Sequence[Minute]) -> ProviderStatus:
        groups = [group for group in self._keys.groups if group.name == name]
        keys = {key: self._key(key) for group in groups for key in group.keys.values()}
        broken = [_broken_key(group, key) for group in groups for key in group.broken_keys]
        self._messages += (key.message for group in groups for key in group.broken_keys)

        by_account = self._by_account(keys)
        # An account whose keys are all refused is left out, since its credits cannot be used.
        usable = [h for h in by_account.values() if any(keys[k].reason != "bad_key" for k, _ in h)]
        total, included = _total([*map(self._usable_quota, usable)]), self._outlook.of_keys(keys)
        unlabelled = [
            key
            for (key, quota), *_ in by_account.values()
            if quota.source == "vendor" and not key.entry.account
        ]
        latency = self._pool.health.latency(groups[0])
        renewal = self._renewal(groups[0], total)
        own_minutes = [minute for minute in minutes if minute.provider == name]
        return ProviderStatus(
            name=name,
            keys=(*keys.values(), *broken),
            quota=total,
            included_left=included and included.left,
            included_limit=included and included.limit,
            quota_may_overlap=bool(unlabelled) and len(by_account) > 1,
            runs_out_at=self._forecast(total, own_minutes, renewal),
            renews_at=_moment(renewal) if renewal else None,
            usual_ms=round(latency.mean * 1000) if 0 < latency.mean < math.inf else None,
        )

    def _key(self, key: PooledKey) -> KeyStatus:
        rpm, burst, qps = key.group.rates[key.account.name]
        learned, included = key.account.learned_limit(self._now), self._outlook.of_key(key)
        return KeyStatus(
            id=key.id,
            **self._state(key),
            origin=key.origin,
            variable=key.entry.api_key_env,
            anonymous=key.group.anonymous,
            account=key.entry.account,
            remark=key.entry.remark,
            rpm=rpm,
            burst=burst,
            qps=qps,
            learned_rpm=round(60 / learned.interval, 2) if learned else None,
            quota=self._key_quota(key),
            included_left=included and included.left,
            included_limit=included and included.limit,
            may_bill=self._outlook.may_bill(key),
            credits_this_month=self._budgets.spend(key).key,
            dollars_this_month=round(self._budgets.dollars(key), 6) or None,
            usage_problem=self._said(self._budgets.usage(key).problem),
        )

    def _state(self, key: PooledKey) -> dict[str, Any]:
        health, account, now = self._health(key), key.account, self._now
        is_paused = account.paused_until > now
        if not is_paused and self._is_uncounted(key):
            uncounted = self._said(Message("cannot_count"))
            return {"state": "cooling", "reason": "outage", "message": uncounted}
        if hold := "allowance" if is_paused else health.cause not in _DEAD and self._hold(key):
            if hold != "allowance":
                why = Message("held_by_cost" if hold == "cost" else "held_unpriced")
            elif account in key.group.stop_at_free:
                why = Message("free_credits_used", id=key.id)
            else:
                code = "allowance_used" if is_paused else "allowance_short"
                why = Message(code, allowance=key.group.allowances[account])
            said, until = self._said(why), _moment(next_month(now))
            return {"state": "parked", "reason": "allowance", "message": said, "until": until}
        if not health.cause:  # No key serves while its provider's breaker is open.
            health = key.group.health(now)
        if health.cause:
            return {
                "state": "cooling" if health.cause in ("rate_limit", "outage") else "parked",
                "reason": health.cause,
                "message": self._said(health.detail),
                "until": _moment(max(now, health.usable_at)),
            }
        if (free_at := account.free_at(now)) > now:
            return {"state": "busy", "until": _moment(free_at)}
        return {"state": "ready"}

    def _balance(self, key: PooledKey) -> Balance | None:
        """The vendor's figures, with nothing left if it has since said that the key is spent."""
        balance, health = self._budgets.balance(key), self._health(key)
        if balance is None or health.cause != "quota":
            return balance
        meter, reserve = balance.tightest, key.group.config.quota_reserve_credits
        newer = self._budgets.usage(key).fetched_at > health.since
        if newer or not meter.left or meter.left < reserve:
            return balance
        spent = meter.plus(meter.left)
        if meter is balance.key:
            return replace(balance, key=spent)
        return replace(balance, account=spent)

    def _key_quota(self, key: PooledKey) -> Quota | None:
        """The vendor's figures or the allowance, whichever ends first."""
        quotas = []
        if balance := self._balance(key):
            as_of = _moment(self._budgets.usage(key).fetched_at)
            quotas.append(_quota(balance.tightest, source="vendor", as_of=as_of, plan=balance.plan))
        allowance = self._budgets.allowance(key)
        if allowance and self._health(key).cause == "quota":  # The vendor's word stands.
            allowance = allowance.plus(allowance.left or 0)
        if allowance and (allowance.used or not self._shared.problem):  # 0 may mean unread.
            quotas.append(_quota(allowance, source="allowance"))
        return min(quotas, key=lambda quota: (quota.left is None, quota.left), default=None)

    def _usable_quota(self, held: Sequence[tuple[PooledKey, Quota]]) -> Quota:
        """An account's part of a total. Nothing is left through a key that is refused or spent."""
        if alive := [each for each in held if self._health(each[0]).cause not in _DEAD]:
            return self._account_quota(alive)
        quota = self._account_quota(held)
        spent = {"left": 0, "used": quota.limit}
        return quota if quota.left is None else quota.model_copy(update=spent)

    def _account_quota(self, held: Sequence[tuple[PooledKey, Quota]]) -> Quota:
        """The account's own figures, unless its keys' caps add up to less."""
        key, first = held[0]
        balance = self._balance(key)
        if first.source == "allowance" or balance is None:
            return first
        whole = _quota(balance.account, source="vendor", as_of=first.as_of, plan=first.plan)
        caps = _total([quota for _, quota in held])
        if caps and caps.left is not None and (whole.left is None or caps.left < whole.left):
            return caps
        return whole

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


def _broken_key(group: KeyGroup, key: BrokenKey) -> KeyStatus:
    rpm, burst, qps = rates([key.entry], group.provider, anonymous=False)
    return KeyStatus(
        id=key.id,
        state="missing",
        reason="config",
        message=key.message,
        variable=key.entry.api_key_env,
        account=key.entry.account,
        remark=key.entry.remark,
        rpm=rpm,
        burst=burst,
        qps=qps,
    )


def _quota(meter: Meter, **facts: Any) -> Quota:
    return Quota(used=meter.used, limit=meter.limit, left=meter.left, **facts)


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
