"""Puts the shared state together as a `PoolStatus`."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from searchpool.config.snapshot import BrokenKey
from searchpool.errors import SearchError
from searchpool.pool.commons import Commons
from searchpool.pool.failure import broken_attempts, explain_failure
from searchpool.pool.groups import KeyGroup, PooledKey, rates
from searchpool.pool.history import Minute
from searchpool.pool.keys import KeySet
from searchpool.pool.routing import eligible_groups
from searchpool.providers.base import next_month
from searchpool.scheduling.quota import Meter
from searchpool.scheduling.rotation import Account
from searchpool.status import KeyStatus, PoolStatus, ProviderStatus, Quota

_SHORTEST_TREND_SECONDS = 3600
_LONGEST_FORECAST_SECONDS = 366 * 86_400


class Report:
    def __init__(self, commons: Commons, plan: KeySet) -> None:
        self._commons = commons
        self._keeper = commons.keeper
        self._plan = plan
        self._now = commons.shared.now()

    async def status(self, config_problem: str | None) -> PoolStatus:
        plan, shared = self._plan, self._commons.shared
        await self._commons.ledger.totals(self._keeper.month)
        minutes = await self._commons.history.minutes()
        self._pause_spent_allowances()
        problem = self._why_not_working()
        warnings = [config_problem, *plan.snapshot.warnings]
        if shared.problem:
            warnings.append(f"Limits are not shared with other processes: {shared.problem}")
            if any(self._keeper.usage(member).balance for member in plan.members.values()):
                warnings.append("USAGE_PUBLISH_FAILED: only this process has the usage figures.")
        return PoolStatus(
            working=problem is None,
            problem=problem,
            keyless=plan.snapshot.keyless,
            providers=tuple(self._provider(name, minutes) for name in plan.snapshot.setups),
            store=shared.store.name,
            warnings=tuple(filter(None, warnings)),
        )

    def _pause_spent_allowances(self) -> None:
        for member in self._plan.members.values():
            if (meter := self._allowance(member)) and not meter.left:
                member.group.rotation.pause(member.account, next_month(self._now), self._now)

    def _why_not_working(self) -> str | None:
        try:
            groups = eligible_groups(self._plan, self._plan.config.default_provider)
        except SearchError as error:
            return error.message
        if any(group.rotation.pick(self._now, ()) for group in groups):
            return None
        return explain_failure(groups, broken_attempts(groups), self._now).message

    def _provider(self, name: str, minutes: Sequence[Minute]) -> ProviderStatus:
        groups = [group for group in self._plan.groups if group.name == name]
        members = [member for group in groups for member in group.members.values()]
        keys = {member: self._key(member) for member in members}
        broken = [_broken_key(group, key) for group in groups for key in group.broken_keys]

        by_account: dict[Account, list[tuple[PooledKey, Quota]]] = defaultdict(list)
        for member, key in keys.items():
            if key.quota:
                by_account[member.account].append((member, key.quota))
        total = _total([self._account_quota(held) for held in by_account.values()])
        unlabelled = [
            member
            for (member, quota), *_ in by_account.values()
            if quota.source == "vendor" and not member.key.entry.account
        ]
        latency = self._commons.latencies.of(groups[0])
        renewal = self._renewal(groups[0], total)
        own_minutes = [minute for minute in minutes if minute.provider == name]
        return ProviderStatus(
            name=name,
            keys=(*keys.values(), *broken),
            quota=total,
            quota_may_overlap=bool(unlabelled) and len(by_account) > 1,
            runs_out_at=self._forecast(total, own_minutes, renewal),
            renews_at=_moment(renewal) if renewal else None,
            usual_ms=round(latency.mean * 1000) if latency.samples else None,
        )

    def _key(self, member: PooledKey) -> KeyStatus:
        key, group = member.key, member.group
        rpm, burst, qps = group.rates[member.account.name]
        return KeyStatus(
            id=key.id,
            **self._state(member),
            origin=key.origin,
            variable=key.entry.api_key_env,
            anonymous=group.anonymous,
            account=key.entry.account,
            remark=key.entry.remark,
            rpm=rpm,
            burst=burst,
            qps=qps,
            quota=self._key_quota(member),
            credits_this_month=self._keeper.spend(member).key,
            dollars_this_month=round(self._keeper.dollars(member), 6) or None,
            usage_problem=self._keeper.usage(member).problem,
        )

    def _state(self, member: PooledKey) -> dict[str, Any]:
        health, account, now = self._keeper.health(member), member.account, self._now
        if account.paused_until > now:
            return {
                "state": "parked",
                "reason": "allowance",
                "message": f"its monthly_allowance of {member.group.allowances[account]} is used",
                "until": _moment(account.paused_until),
            }
        if health.cause:
            return {
                "state": "cooling" if health.cause in ("rate_limit", "outage") else "parked",
                "reason": health.cause,
                "message": health.detail,
                "until": _moment(max(now, health.usable_at)),
            }
        if (free_at := account.pace.free_at(account.limit, now)) > now:
            return {"state": "busy", "until": _moment(free_at)}
        return {"state": "ready"}

    def _allowance(self, member: PooledKey) -> Meter | None:
        allowance = member.group.allowances.get(member.account)
        return None if allowance is None else Meter(self._keeper.spend(member).account, allowance)

    def _key_quota(self, member: PooledKey) -> Quota | None:
        """The vendor's figures or the allowance, whichever ends first."""
        quotas = []
        if balance := self._keeper.balance(member):
            as_of = _moment(self._keeper.usage(member).fetched_at)
            quotas.append(_quota(balance.tightest, source="vendor", as_of=as_of, plan=balance.plan))
        if allowance := self._allowance(member):
            quotas.append(_quota(allowance, source="allowance"))
        return min(quotas, key=lambda quota: (quota.left is None, quota.left), default=None)

    def _account_quota(self, held: Sequence[tuple[PooledKey, Quota]]) -> Quota:
        """The account's own figures, unless its keys' caps add up to less."""
        member, first = held[0]
        balance = self._keeper.balance(member)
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
    return datetime.fromtimestamp(round(seconds), UTC)
