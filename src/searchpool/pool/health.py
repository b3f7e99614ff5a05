"""The health of keys and providers, and the quota gate, in shared state.

The rules are `scheduling.health`.
"""

import math
from collections.abc import Callable
from functools import partial

from searchpool.messages import Message
from searchpool.models import AttemptCode
from searchpool.pool.accounting import Accounting
from searchpool.pool.keys import PooledKey
from searchpool.pool.learning import RateLearner
from searchpool.pool.request import AttemptRecord
from searchpool.scheduling.health import (
    HEALTHY,
    OWN_TROUBLES,
    Failure,
    Health,
    Outcome,
    after,
    after_figures,
    after_last_call,
    after_outdone,
    after_sibling,
    provider_after,
)
from searchpool.state.shared import SharedState

_FIGURES_TRUSTED_SECONDS = 3600.0
_ACCOUNT_WIDE = (AttemptCode.RATE_LIMIT, AttemptCode.QUOTA_EXHAUSTED)


class HealthTracker:
    def __init__(self, shared: SharedState, accounting: Accounting, learner: RateLearner) -> None:
        self._shared = shared
        self._accounting = accounting
        self._learner = learner
        self._spent = 0.0
        """By all keys, since the last flush."""
        self._safe_until: dict[PooledKey, float] = {}
        """For each key in recent use, the `_spent` below which it cannot be low."""
        self._used: dict[PooledKey, None] = {}

    def of(self, key: PooledKey) -> Health:
        return key.group.rotation.health(key.fingerprint, self._shared.now())

    def has_trouble(self, key: PooledKey) -> bool:
        """Whether anything is on record against the key or its provider."""
        record = self._shared.record
        return bool(record(key.health_record) or record(key.group.health_record))

    async def resting(self, key: PooledKey) -> dict[str, Health]:
        """Of the key's provider and the key, those that a call would have to probe, by record."""
        if (stored := self._stored(key)).cause == "rate_limit" and not self.of(key).cause:
            await self._learner.learn(key, stored)  # Its cooldown ran out with no probe.
            await self._change(key.health_record, lambda current: current)
        breaker = key.group.health(self._shared.now())
        both = {key.group.health_record: breaker, key.health_record: self.of(key)}
        return {name: health for name, health in both.items() if health.cause}

    async def start_probe(self, record: str, seen: Health, claim: Health) -> bool:
        """Become the one request, in any process, that tries what rests."""
        return await self._change(record, lambda found: claim if found == seen else found)

    async def end_probe(self, record: str, claim: Health) -> None:
        """Let the next request probe at once, since this one has learned nothing."""
        await self._change(
            record, lambda old: old._replace(probing_until=0.0) if is_claimed(old, claim) else old
        )

    async def add(self, key: PooledKey, record: AttemptRecord) -> None:
        self._spent += record.credits
        if record.credits:
            self._used[key] = None
        if record.outcome.code is AttemptCode.OK:
            key.account.answered_at = record.outcome.started_at
            if self._shared.record(key.group.health_record):
                await self._change(key.group.health_record, lambda _: HEALTHY)
            if self._shared.record(key.health_record):
                await self._recover(key, record.outcome)
            if record.outcome.retry_after:
                await self._hold(key, record.outcome.started_at + record.outcome.retry_after)
        else:
            await self._apply(key, record.outcome)
            if record.outcome.owner == "provider":
                await self._blame_provider(key, record)
        if record.credits and self._spent >= self._safe_until.get(key, 0):
            self._safe_until[key] = self._spent + await self._park_if_low(key)

    async def outdone(self, key: PooledKey, failure: Outcome) -> None:
        """Another key of the provider has answered the request."""
        rules, now = key.group.rules, self._shared.now()
        await self._change(key.health_record, lambda old: after_outdone(old, failure, rules, now))

    async def flush(self) -> None:
        """Apply the quota gate again, now that other processes' spend has come in."""
        used, self._used, self._safe_until, self._spent = self._used, {}, {}, 0.0
        for key in used:
            self._safe_until[key] = await self._park_if_low(key)

    async def figures_arrived(self, key: PooledKey) -> None:
        usage = self._accounting.usage(key)
        self._safe_until[key] = 0.0
        if await self._park_if_low(key) >= 0 and key.group.trusts_usage:
            await self._change(
                key.health_record,
                lambda old: after_figures(old, usage.fetched_at, has_credit=usage.shows_limit),
            )

    async def refused(self, key: PooledKey, asked_at: float, why: str) -> None:
        """The usage endpoint has refused the key. An undocumented one may refuse a good key."""
        if key.group.trusts_usage:
            await self._apply(key, Outcome(AttemptCode.BAD_KEY, asked_at, why, owner="key"))

    async def passed_test(self, key: PooledKey) -> None:
        """The vendor's answer outweighs older figures, by which the key has just been parked."""
        if self.of(key).cause == "quota":
            await self._shared.update(key.usage_record, lambda _: "")
            await self._change(
                key.health_record, lambda old: HEALTHY if old.cause == "quota" else old
            )

    async def reset(self, key: PooledKey) -> None:
        """Forget the troubles of the key and its provider, and what may have caused them."""
        for record in key.health_record, key.group.health_record, key.usage_record, key.rate_record:
            await self._shared.update(record, lambda _: "")

    def _stored(self, key: PooledKey) -> Health:
        """Even if it has run out."""
        return Health.decode(self._shared.record(key.health_record))

    async def _recover(self, key: PooledKey, outcome: Outcome) -> None:
        before = self._stored(key)
        if before.cause != "rate_limit" or outcome.started_at < before.since:
            await self._apply(key, outcome)
            if before.cause in OWN_TROUBLES:
                await self._rejoin_account(key, outcome.started_at)
            return
        # The rate comes first, or the requests that wait would all start at once.
        await self._learner.learn(key, before)
        for other in key.account_keys:
            if other is key or self._stored(other).cause == "rate_limit":
                await self._apply(other, outcome)

    async def _rejoin_account(self, key: PooledKey, answered_at: float) -> None:
        """While it had its own trouble, the key was left out of any 429 that its account got."""
        account = map(self.of, key.account_keys)
        if limited := [h for h in account if h.cause == "rate_limit" and h.since > answered_at]:
            await self._change(key.health_record, lambda old: old if old.cause else limited[0])

    async def _hold(self, key: PooledKey, free_at: float) -> None:
        now = self._shared.now()
        for other in key.account_keys:
            await self._change(other.health_record, lambda old: after_last_call(old, free_at, now))

    async def _apply(self, key: PooledKey, outcome: Outcome) -> None:
        """Move the key's health on, and its account's where the vendor counts them together."""
        now, rules = self._shared.now(), key.group.rules
        if outcome.code is AttemptCode.QUOTA_EXHAUSTED:
            if outcome.retry_after is None and (reset := key.group.provider.quota_resets_at(now)):
                outcome = outcome._replace(retry_after=reset - now)
            usage = self._accounting.usage(key)
            watched = key.group.trusts_usage and usage.shows_limit and not usage.problem
            outcome = outcome._replace(watched=watched)
        elif outcome.code is AttemptCode.BAD_KEY and not key.account.learned.per_second:
            stored = self._stored(key)
            # The record of its 429s is about to be replaced, and with no rate a burst would follow.
            if stored.cause == "rate_limit":
                await self._learner.learn(key, stored)
        shared_fate = outcome.code in _ACCOUNT_WIDE and not outcome.key_only
        for other in key.account_keys if shared_fate else (key,):
            rule = after if other is key else after_sibling
            change = partial(rule, outcome=outcome, rules=rules, now=now)
            await self._change(other.health_record, change)

    async def _blame_provider(self, key: PooledKey, record: AttemptRecord) -> None:
        group, now = key.group, self._shared.now()
        only_key = group.rotation.pick(now, {key.fingerprint}) is None
        failure = Failure(
            record.outcome, record.request, key.fingerprint[:8], only_key, record.provider_probe
        )
        await self._change(
            group.health_record, lambda old: provider_after(old, failure, group.rules, now)
        )

    async def _park_if_low(self, key: PooledKey) -> float:
        """Returns the credits that the key has above its reserve, or -1 if it was parked."""
        if not key.group.trusts_usage:
            return math.inf
        usage, config = self._accounting.usage(key), key.group.config
        spend = self._accounting.spend(key)
        balance = usage.counted_down(spend)
        if balance is None or (left := balance.tightest.left) is None:
            return math.inf
        if left > 0 and left >= config.quota_reserve_credits:
            return left - config.quota_reserve_credits
        now = self._shared.now()
        trusted_for = max(_FIGURES_TRUSTED_SECONDS, config.usage_cache_ms / 1000)
        if usage.spend.month != spend.month or now - usage.fetched_at > trusted_for:
            return 0  # When unsure, send: the vendor will say if the quota is spent.
        cause = Message("credits_low", left=f"{left:g}")
        key_only = balance.tightest is not balance.account
        await self._apply(key, Outcome(AttemptCode.QUOTA_EXHAUSTED, now, cause, key_only=key_only))
        return -1

    async def _change(self, record: str, change: Callable[[Health], Health]) -> bool:
        def on_text(text: str) -> str:
            return change(Health.decode(text).seen_at(self._shared.now())).encode()

        return await self._shared.update(record, on_text)


def is_claimed(health: Health, claim: Health | None) -> bool:
    return claim is not None and health.probing_until == claim.probing_until
