"""What the pool learns from each call: the health of keys and providers, rates and latency.

This applies the pure rules of `scheduling` to the shared state.
"""

import asyncio
import math
from collections import defaultdict, deque
from collections.abc import Callable
from functools import lru_cache, partial, reduce

from searchpool.messages import Message
from searchpool.models import AttemptCode
from searchpool.pool.budgets import Budgets
from searchpool.pool.keys import KeyGroup, PooledKey
from searchpool.pool.request import AttemptRecord
from searchpool.scheduling.health import HEALTHY, OWN_TROUBLES, Health, Latency, Outcome
from searchpool.scheduling.quota import TRUSTED_SECONDS
from searchpool.scheduling.rate import LONGEST_WINDOW, LearnedRate, Refusals, after_refusals
from searchpool.state.shared import PACE, Group, Ledger, SharedState

_ACCOUNT_WIDE = (AttemptCode.RATE_LIMIT, AttemptCode.QUOTA_EXHAUSTED)
_PROMPT_SECONDS = 1.0
"""A vendor sends a 429 within this time."""
_CALLS = Group("attempts", 3600, lines=1000)
"""The log of every process's recent calls, from which a rate is learned."""

_decode_latency = lru_cache(maxsize=64)(Latency.decode)


class HealthTracker:
    def __init__(self, shared: SharedState, ledger: Ledger, budgets: Budgets) -> None:
        self._shared = shared
        self._ledger = ledger
        self._budgets = budgets
        self._unlogged: deque[AttemptRecord] = deque(maxlen=_CALLS.lines)
        self._credits_since_flush = 0.0
        self._recheck_after_credits: dict[PooledKey, float] = {}
        """Skip a key's quota check until `_credits_since_flush` has reached this."""
        self._used_since_flush: dict[PooledKey, None] = {}
        self._unsaved_samples: dict[str, list[float]] = defaultdict(list)

    def of(self, key: PooledKey) -> Health:
        return key.group.rotation.health(key.fingerprint, self._shared.now())

    def has_trouble(self, key: PooledKey) -> bool:
        """Whether anything is on record against the key or its provider."""
        record = self._shared.record
        return bool(record(key.health_record) or record(key.group.health_record))

    async def resting(self, key: PooledKey) -> dict[str, Health]:
        """The health of the key and of its provider, by record, where a call would be a probe."""
        if (stored := self._stored(key)).cause == "rate_limit" and not self.of(key).cause:
            await self._learn_rate(key, stored)  # Its cooldown ran out with no probe.
            await self._change(key.health_record, lambda current: current)
        breaker = key.group.health(self._shared.now())
        both = {key.group.health_record: breaker, key.health_record: self.of(key)}
        return {name: health for name, health in both.items() if health.cause}

    async def start_probe(self, record: str, seen: Health, claim: Health) -> bool:
        """Claim the probe of a resting key or provider. Only one request in any process gets it."""
        return await self._change(record, lambda found: claim if found == seen else found)

    async def end_probe(self, record: str, claim: Health) -> None:
        """Let the next request probe at once, since this one has learned nothing."""
        await self._change(
            record, lambda old: old._replace(probing_until=0.0) if is_claimed(old, claim) else old
        )

    def latency(self, group: KeyGroup) -> Latency:
        """As of the last `flush`."""
        return _decode_latency(self._shared.record(group.latency_record))

    async def spend_hedge(self, group: KeyGroup) -> bool:
        """Take one hedge from those that all processes share. False if none is left."""
        await self._save_latency(group.latency_record)
        return await self._shared.update(group.latency_record, _after_hedge)

    def note(self, key: PooledKey, record: AttemptRecord) -> None:
        """Take a call's latency and credits into account. `judge` does the rest."""
        self._unlogged.append(record)
        if record.credits:
            self._credits_since_flush += record.credits
            self._used_since_flush[key] = None
        # A lost race counts too, or a provider that has slowed down would never be learned.
        outcome = record.outcome
        if record.operation == "search" and (outcome.code is AttemptCode.OK or outcome.outraced):
            self._unsaved_samples[key.group.latency_record].append(record.seconds)

    async def judge(self, key: PooledKey, record: AttemptRecord) -> None:
        """Update the health of the key, its account and its provider after a call."""
        if (outcome := record.outcome).code is AttemptCode.OK:
            key.account.answered_at = outcome.started_at
            if self._shared.record(key.group.health_record):
                await self._change(key.group.health_record, lambda _: HEALTHY)
            if self._shared.record(key.health_record):
                await self._recover(key, outcome)
            if outcome.retry_after:
                rest = partial(Health.after_last_call, answer=outcome, now=self._shared.now())
                for other in key.account_keys:
                    await self._change(other.health_record, rest)
        else:
            await self._apply(key, outcome)
            if outcome.owner == "provider":
                await self._blame_provider(key, record)
        spent = self._credits_since_flush
        if record.credits and spent >= self._recheck_after_credits.get(key, 0):
            self._recheck_after_credits[key] = spent + await self._park_if_low(key)

    async def outdone(self, key: PooledKey, failure: Outcome) -> None:
        """Blame the key for its failure, since another key of the provider has answered."""
        rules, now = key.group.rules, self._shared.now()
        await self._change(key.health_record, lambda old: rules.after_outdone(old, failure, now))

    def log_calls(self) -> None:
        """Give the ledger the calls that were noted since the last time."""
        for call in self._unlogged:
            ended_at, code = call.outcome.started_at + call.seconds, call.outcome.code
            line = {"at": ended_at, "ms": call.ms, "code": code, "key_id": call.key_id}
            self._ledger.keep(_CALLS, line)
        self._unlogged.clear()

    async def flush(self) -> None:
        """Share the latencies, and check quotas again now that others' spend has come in."""
        for name in list(self._unsaved_samples):
            await self._save_latency(name)
        used, self._used_since_flush = self._used_since_flush, {}
        self._recheck_after_credits, self._credits_since_flush = {}, 0.0
        for key in used:
            self._recheck_after_credits[key] = await self._park_if_low(key)

    async def figures_arrived(self, key: PooledKey) -> None:
        usage = self._budgets.usage(key)
        self._recheck_after_credits[key] = 0.0
        if await self._park_if_low(key) >= 0 and key.group.trusts_usage:
            await self._change(
                key.health_record,
                lambda old: old.after_figures(usage.fetched_at, has_credit=usage.shows_limit),
            )

    async def refused(self, key: PooledKey, asked_at: float, why: str) -> None:
        """The usage endpoint has refused the key. An undocumented one may refuse a good key."""
        if key.group.trusts_usage:
            await self._apply(key, Outcome(AttemptCode.BAD_KEY, asked_at, why, owner="key"))

    async def passed_test(self, key: PooledKey) -> None:
        """Undo a parking for low credit: the vendor's answer outweighs its older figures."""
        if self.of(key).cause == "quota":
            await self._shared.update(key.usage_record, lambda _: "")
            await self._change(
                key.health_record, lambda old: HEALTHY if old.cause == "quota" else old
            )

    async def reset(self, key: PooledKey) -> None:
        """Forget the troubles of the key and its provider, and what may have caused them.

        If the vendor's figures say that the key is spent, only newer figures can say otherwise.
        """
        balance = self._budgets.balance(key) if key.group.trusts_usage else None
        left = balance.tightest.left if balance else None
        is_spent = left is not None and left < max(key.group.config.quota_reserve_credits, 1)
        stays_parked = is_spent and self.of(key).cause == "quota"
        own = () if stays_parked else (key.health_record, key.usage_record)
        for record in *own, key.group.health_record, key.rate_record:
            await self._shared.update(record, lambda _: "")

    def _stored(self, key: PooledKey) -> Health:
        """The key's health as stored, even if its rest is over."""
        return Health.decode(self._shared.record(key.health_record))

    async def _recover(self, key: PooledKey, outcome: Outcome) -> None:
        before = self._stored(key)
        if before.cause != "rate_limit" or outcome.started_at < before.since:
            await self._apply(key, outcome)
            if before.cause in OWN_TROUBLES:
                await self._rejoin_account(key, outcome.started_at)
            return
        # Learn the rate before ending the rest, or all waiting requests would start at once.
        await self._learn_rate(key, before)
        for other in key.account_keys:
            if other is key or self._stored(other).cause == "rate_limit":
                await self._apply(other, outcome)

    async def _rejoin_account(self, key: PooledKey, answered_at: float) -> None:
        """Rest the key for any 429 that its account got while the key had trouble of its own."""
        account = map(self.of, key.account_keys)
        if limited := [h for h in account if h.cause == "rate_limit" and h.since > answered_at]:
            await self._change(key.health_record, lambda old: old if old.cause else limited[0])

    async def _apply(self, key: PooledKey, outcome: Outcome) -> None:
        """Update the key's health, and that of its account's other keys if they share the limit."""
        now, rules = self._shared.now(), key.group.rules
        if outcome.code is AttemptCode.QUOTA_EXHAUSTED:
            if outcome.retry_after is None and (reset := key.group.provider.quota_resets_at(now)):
                outcome = outcome._replace(retry_after=reset - now)
            usage = self._budgets.usage(key)
            watched = key.group.trusts_usage and usage.shows_limit and not usage.problem
            outcome = outcome._replace(watched=watched or key.group.is_keyless_tier)
        elif outcome.code is AttemptCode.BAD_KEY and not key.account.learned.per_second:
            # Any record of its 429s is about to be replaced, and with no rate a burst would follow.
            await self._learn_rate(key, self._stored(key))
        shared_fate = outcome.code in _ACCOUNT_WIDE and not outcome.key_only
        for other in key.account_keys if shared_fate else (key,):
            rule = rules.after if other is key else rules.after_sibling
            await self._change(other.health_record, partial(rule, outcome=outcome, now=now))

    async def _blame_provider(self, key: PooledKey, record: AttemptRecord) -> None:
        group, now = key.group, self._shared.now()
        change = partial(
            group.rules.provider_after,
            failure=record.outcome,
            now=now,
            request=record.query_hash,
            key=key.fingerprint[:8],
            only_key=group.rotation.pick(now, {key.fingerprint}) is None,
            probe=record.provider_probe,
        )
        await self._change(group.health_record, change)

    async def _park_if_low(self, key: PooledKey) -> float:
        """Returns the credits that the key has above its reserve, or -1 if it was parked."""
        if not key.group.trusts_usage:
            return math.inf
        usage, config = self._budgets.usage(key), key.group.config
        spend = self._budgets.spend(key)
        balance = usage.counted_down(spend)
        if balance is None or (left := balance.tightest.left) is None:
            return math.inf
        if left > 0 and left >= config.quota_reserve_credits:
            return left - config.quota_reserve_credits
        now = self._shared.now()
        trusted_for = max(TRUSTED_SECONDS, config.usage_cache_ms / 1000)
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

    async def _learn_rate(self, key: PooledKey, limited: Health) -> None:
        """Work out the account's real rate, now that its run of 429s is over."""
        # Without `began`, no 429 came: the key rested only because a header said so.
        if limited.cause != "rate_limit" or not limited.began:
            return
        calls = await self._recent_calls(key, since=limited.began - LONGEST_WINDOW)
        refused = [start for start, code in calls if code == AttemptCode.RATE_LIMIT]
        # A stalled process reads a refusal late, and that time was no part of the vendor's window.
        late = max(0.0, limited.since - max(refused, default=limited.since) - _PROMPT_SECONDS)
        refusals = Refusals(
            limited.began,
            limited.since,
            limited.retry_at,
            refused=len(refused),
            answered=[start + late for start, code in calls if code != AttemptCode.RATE_LIMIT],
            stated_rate=limited.rate,
        )
        text, now = self._shared.record(key.rate_record), self._shared.now()
        before, stated = LearnedRate.decode(text), key.account.limit
        if refusals.began < before.at <= now:  # Another request has learned from this run already.
            return
        learned = after_refusals(before, stated, refusals)
        await self._shared.update(
            key.rate_record, lambda found: learned.encode() if found == text else found
        )
        # Empty the new token bucket, so that waiting requests do not burst into another 429.
        # Skip this the first time, if the vendor sent Retry-After.
        if limited.told and not before.limit(stated, refusals.began):
            return
        limit = learned.limit(stated, now)
        if limit and now < max(limited.until, learned.at + limit.burst * limit.interval):
            take = partial(self._shared.book, PACE + key.rate_record, limit, limit.interval / 2, 0)
            await asyncio.gather(*(take() for _ in range(limit.burst)))

    async def _recent_calls(self, key: PooledKey, since: float) -> list[tuple[float, str]]:
        """The start and the code of each call that the key's account has had, oldest first."""
        self.log_calls()
        ids, calls = {other.id for other in key.account_keys}, []
        for line in await self._ledger.kept(_CALLS):
            match line:
                case {"at": float(at), "ms": int(ms), "code": str(code), "key_id": str(key_id)}:
                    # A call that was cancelled before a 429 could have come tells nothing.
                    unknown = code == AttemptCode.CANCELLED and ms < _PROMPT_SECONDS * 1000
                    if key_id in ids and at >= since and not unknown:
                        calls.append((at - ms / 1000, code))
        return sorted(calls)

    async def _save_latency(self, name: str) -> None:
        if samples := self._unsaved_samples.pop(name, None):
            await self._shared.update(
                name, lambda old: reduce(Latency.after_call, samples, Latency.decode(old)).encode()
            )


def is_claimed(health: Health, claim: Health | None) -> bool:
    """Whether the probe in `health` is still the one that `claim` started."""
    return claim is not None and health.probing_until == claim.probing_until


def _after_hedge(text: str) -> str:
    latency = Latency.decode(text)
    return latency.after_hedge().encode() if latency.hedges >= 1 else text
