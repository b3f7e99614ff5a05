"""What one request may still try, and which of that is best. It waits for nothing.

In order of preference:

1. a healthy key that is free now, from the first provider that has one;
2. whichever comes first of a busy key's next slot and a rate-limited key's next try;
3. as a last resort, the one probe of a provider or a key that rests;
4. once more, a key that this request found rate-limited or unreachable.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from searchpool.pool.keys import KeyGroup, PooledKey
from searchpool.scheduling.health import Health
from searchpool.scheduling.rate import LONGEST_WINDOW
from searchpool.scheduling.rotation import Pick

CALLS_PER_PROVIDER = 3
"""A 5xx is seldom about the key, so after this many a request gives up on the provider."""
PROBE_POLL_SECONDS = 0.05
_PROMPT_PROBE_SECONDS = 3.0

Tiers = Sequence[Sequence[KeyGroup]]
"""A later tier serves only when an earlier one cannot within the time allowed."""


class Choice(NamedTuple):
    group: KeyGroup
    pick: Pick
    rests_until: float = 0.0
    last_resort: bool = False

    @property
    def key(self) -> PooledKey:
        return self.group.keys[self.pick.key]

    @property
    def at(self) -> float:
        return max(self.pick.free_at, self.rests_until)


class Candidates:
    def __init__(self, tiers: Tiers, trusts_probes_after: float) -> None:
        self.tried: set[str] = set()
        """The fingerprints of the keys that were called or passed over."""
        self.too_far_off: Choice | None = None
        """An untried key that would have served, had the request been able to wait."""
        self._tiers = [list(tier) for tier in tiers if tier]
        self._trusts_probes_after = trusts_probes_after
        self._calls: dict[KeyGroup, int] = defaultdict(int)
        """For each group: the calls under way, and the failed ones for which it is blamed."""
        self._retries: dict[PooledKey, float] = {}
        self._has_retried = False
        self._readmitted: set[PooledKey] = set()

    @property
    def groups(self) -> list[KeyGroup]:
        return [group for tier in self._tiers for group in tier]

    def avoid(self, slow: PooledKey, now: float) -> None:
        """Let the other providers go before the other keys of this one's.

        The exception is a key that alone has kept failing: only a call with another key of the
        same provider can show that the fault is the key's.
        """
        group = slow.group
        failures = group.rotation.health(slow.fingerprint, now).failures
        suspect = failures >= group.rules.allowed_fails and self._calls[group] == 1
        if group in self.groups and not (suspect and len(group.breaker.keys) < 2):
            self.drop(group)
            self._tiers[-1].append(group)

    def drop(self, group: KeyGroup) -> None:
        self._tiers = [[other for other in tier if other is not group] for tier in self._tiers]

    def started(self, key: PooledKey) -> None:
        self._calls[key.group] += 1
        if self._retries.pop(key, None) is not None:
            self._has_retried = True
        self.tried.add(key.fingerprint)

    def cleared(self, group: KeyGroup) -> None:
        """Note that a call has ended in a way that says nothing against the provider."""
        self._calls[group] -= 1

    def allow_retry(self, key: PooledKey, at: float) -> None:
        if key.group.provider.settings.retry:
            self._retries[key] = at

    def readmit(self, now: float) -> None:
        """Once each, take back the keys that sent this request a 429 and have recovered since.

        Otherwise one of them could stand idle while a batch's last lines wait for the others.
        """
        for key in self._retries.keys() - self._readmitted:
            if not (self._retries[key] or key.group.rotation.health(key.fingerprint, now).cause):
                self._readmitted.add(key)
                self.tried.discard(key.fingerprint)
                del self._retries[key]

    def pass_over(self, key: PooledKey) -> None:
        self.tried.add(key.fingerprint)
        self._retries.pop(key, None)

    def choose(self, now: float, within: float) -> Choice | None:
        self.too_far_off = None
        healthy = self.healthy(now, within)
        if healthy and healthy.at <= now:
            return healthy
        untried = _earliest([*self._cooling(now), *([healthy] if healthy else [])])
        if untried and untried.at - now <= within:
            return untried
        self.too_far_off = untried
        for choices in (self._probes(now, within), self._second_chances(now)):
            if (choice := _earliest(list(choices))) and choice.at - now <= within:
                return choice
        return None

    def healthy(self, now: float, within: float) -> Choice | None:
        busy = []
        for tier in self._tiers:
            for group in tier:
                if self._is_open_to(group, now) and (pick := self._pick(group, now, within)):
                    if pick.free_at <= now:
                        return Choice(group, pick)
                    busy.append(Choice(group, pick))
            if any(choice.at - now <= within for choice in busy):
                break
        return _earliest(busy)

    def probe_under_way(self, now: float, within: float) -> bool:
        """Whether another request is probing something that this one could then use.

        A request that can be told when a busy key is free waits only for a prompt probe.
        """
        since = now - min(within, _PROMPT_PROBE_SECONDS) if self.too_far_off else 0.0
        return any(h.probing_until > now and h.probed_at > since for h in self._resting(now))

    def _resting(self, now: float) -> Iterator[Health]:
        """The state of each provider and key that this request could use if it were well."""
        retryable = {key.fingerprint for key in self._retryable(now)}
        for group in self.groups:
            untried = group.keys.keys() - self.tried if self._has_calls_left(group) else set()
            if usable := untried | (retryable & group.keys.keys()):
                yield group.health(now)
                for cause in ("outage", "quota", "bad_key"):
                    troubled = group.rotation.troubled(cause, now)
                    yield from (health for pick, health in troubled if pick.key in usable)

    def _is_open_to(self, group: KeyGroup, now: float) -> bool:
        return group.health(now).usable_at <= now and self._has_calls_left(group)

    def _has_calls_left(self, group: KeyGroup) -> bool:
        """Whether an untried key may be called. The last call is kept for a retry that is due."""
        if not (calls := self._calls.get(group)):
            return True
        return calls + any(key.group is group for key in self._retries) < CALLS_PER_PROVIDER

    def _pick(self, group: KeyGroup, now: float, within: float) -> Pick | None:
        """After a failure, or for a probe, a key that has no failures of its own goes first."""
        rotation = group.rotation
        if self._calls.get(group) or group.breaker.cause:
            clean = rotation.pick(now, self.tried | rotation.suspects)
            if clean and clean.free_at - now <= within:
                return clean
        return rotation.pick(now, self.tried)

    def _cooling(self, now: float) -> Iterator[Choice]:
        for group in self.groups:
            if self._is_open_to(group, now):
                yield from self._cooling_in(group, now)

    def _cooling_in(self, group: KeyGroup, now: float) -> Iterator[Choice]:
        for pick, health in group.rotation.troubled("rate_limit", now):
            if pick.key not in self.tried:
                yield Choice(group, pick, _next_try(health, now))

    def _probes(self, now: float, within: float) -> Iterator[Choice]:
        for group in self.groups:
            breaker = group.health(now)
            if not (self._has_calls_left(group) and self._may_probe(breaker, now)):
                continue
            choices = []
            if breaker.usable_at > now:
                pick = self._pick(group, now, within)
                choices = [Choice(group, pick)] if pick else [*self._cooling_in(group, now)]
            choices = [choice for choice in choices if choice.at - now <= within]
            for cause in ("outage", "bad_key") if not choices else ():
                for pick, health in group.rotation.troubled(cause, now):
                    # A refused key is not worth waiting for.
                    due = cause == "outage" or health.retry_at <= now
                    if due and pick.key not in self.tried and self._may_probe(health, now):
                        choices.append(Choice(group, pick, health.retry_at))
            for choice in choices:
                yield Choice(group, choice.pick, max(choice.rests_until, breaker.retry_at), True)

    def _may_probe(self, health: Health, now: float) -> bool:
        """Not if another request's probe is under way, or has failed since this request began."""
        failed = health.since > max(self._trusts_probes_after, health.began)
        return not (failed or health.is_probed(now, last_resort=True))

    def _retryable(self, now: float) -> Iterator[PooledKey]:
        """A first retry is always allowed. More need a recent answer, as a sign that 429s end."""
        for key in self._retries:
            hopeful = not self._has_retried or now - key.account.answered_at < LONGEST_WINDOW
            if hopeful and key.group in self.groups and self._calls[key.group] < CALLS_PER_PROVIDER:
                yield key

    def _second_chances(self, now: float) -> Iterator[Choice]:
        for key in self._retryable(now):
            group, breaker = key.group, key.group.health(now)
            health = group.rotation.health(key.fingerprint, now)
            if health.cause in ("quota", "bad_key") or key.account.paused_until > now:
                continue
            probed = health.cause == "outage" and health.probing_until > now
            if not (probed or breaker.is_probed(now, last_resort=True)):
                at = max(self._retries[key], _next_try(health, now), breaker.retry_at)
                yield Choice(group, group.rotation.pick_key(key.fingerprint, now), at, True)


def _next_try(health: Health, now: float) -> float:
    return now + PROBE_POLL_SECONDS if health.probing_until > now else health.retry_at


def _earliest(choices: Sequence[Choice]) -> Choice | None:
    return min(choices, key=lambda choice: choice.at, default=None)
