"""The load balancer: choose a key for a request, and get the right to call with it.

`Candidates` chooses, and waits for nothing. It prefers, in this order:

1. a healthy key that is free now, from the first provider that has one;
2. whichever comes first of a busy key's next slot and a rate-limited key's next try;
3. as a last resort, the one probe of a provider or a key that rests;
4. once more, a key that this request found rate-limited or unreachable.

In the first two, a paid credit counts only if no included one can be had within a short wait.

`Balancer` turns that choice into a lease. That takes a slot within the key's rate, credits in each
budget and, if the key or its provider is resting, the claim to be its one probe.
"""

import asyncio
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from searchpool.pool.budgets import Hold, Reservation
from searchpool.pool.core import Pool
from searchpool.pool.failure import Obstacle, held_obstacle
from searchpool.pool.health import is_claimed
from searchpool.pool.keys import KeyGroup, PooledKey
from searchpool.pool.request import Request
from searchpool.pool.routing import Order
from searchpool.providers.base import Price
from searchpool.scheduling.health import Health
from searchpool.scheduling.rate import ARRIVAL_MARGIN, LONGEST_WINDOW, Departure
from searchpool.scheduling.rotation import Account, Pick
from searchpool.state.shared import PACE, STORE_WAIT_SECONDS

CALLS_PER_PROVIDER = 3
"""A 5xx is seldom about the key, so after this many a request gives up on the provider."""
PROBE_POLL_SECONDS = 0.05
WHEN_HEALTHY = 0.0
"""In place of a time for a retry: the key's health says how soon."""
PATIENCE_SECONDS = 2.0
"""How long a request waits for an included credit, if it could pay instead."""
_PROMPT_PROBE_SECONDS = 3.0

BOOKING_HORIZON = 0.1
"""A batch books a slot only this many seconds ahead, so that any other search gets there first."""

_LATENESS_IN_A_WINDOW = ARRIVAL_MARGIN * 0.6
_MOST_LATENESS = 1.0
_MOST_REBOOKINGS = 2
_RATE_PROBE_SECONDS = 1.0
"""A 429 comes quickly, so other requests need not wait longer than this for a probe."""
_RECOUNT_SECONDS = 1.0
_BATCH_POLL_SECONDS = 1.0
_SHORTEST_SLEEP = 0.001

PaidKeys = Callable[[KeyGroup], Set[str]]
"""Gives the fingerprints of a group's keys with which the call would be paid."""
Claims = dict[str, Health]
"""The probes that one call holds, by record."""


class Choice(NamedTuple):
    group: KeyGroup
    pick: Pick
    rests_until: float = 0.0
    last_resort: bool = False

    def is_free(self, now: float) -> bool:
        """Whether it is a healthy key that needs no waiting."""
        return self.pick.free_at <= now and not self.rests_until

    @property
    def key(self) -> PooledKey:
        return self.group.keys[self.pick.key]

    @property
    def at(self) -> float:
        return max(self.pick.free_at, self.rests_until)


class Candidates:
    def __init__(self, order: Order, trusts_probes_after: float) -> None:
        self.patience = PATIENCE_SECONDS
        """How much longer the request would wait for an included credit."""
        self.tried: set[str] = set()
        """The fingerprints of the keys that were called or passed over."""
        self.too_far_off: Choice | None = None
        """An untried key that would have served, had the request been able to wait."""
        self._order = order
        self._tiers = [list(tier) for tier in order.tiers if tier]
        self._slow: set[KeyGroup] = set()
        self._trusts_probes_after = trusts_probes_after
        """If another request's probe has failed after this time, this request makes none."""
        self._calls: dict[KeyGroup, int] = defaultdict(int)
        """For each group: the calls under way, and the failed ones for which it is blamed."""
        self._retries: dict[PooledKey, float] = {}
        """The keys that may be called again, and when. After a 429 it is `WHEN_HEALTHY`."""
        self._has_retried = False
        self._readmitted: set[PooledKey] = set()

    @property
    def groups(self) -> list[KeyGroup]:
        return [group for tier in self._tiers for group in tier]

    def avoid(self, slow: PooledKey, now: float) -> None:
        """Move a slow key's provider to the end of the order.

        The exception is a key that alone has kept failing: only a call with another key of the
        same provider can show that the fault is the key's.
        """
        group = slow.group
        failures = group.rotation.health(slow.fingerprint, now).failures
        suspect = failures >= group.rules.allowed_fails and self._calls[group] == 1
        if group in self.groups and not (suspect and len(group.breaker.keys) < 2):
            self.drop(group)
            self._tiers[-1].append(group)
            self._slow.add(group)

    def drop(self, group: KeyGroup) -> None:
        self._tiers = [[other for other in tier if other is not group] for tier in self._tiers]

    def started(self, key: PooledKey) -> None:
        self._calls[key.group] += 1
        if self._retries.pop(key, None) is not None:
            self._has_retried = True
        self.tried.add(key.fingerprint)

    def not_providers_fault(self, group: KeyGroup) -> None:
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
            is_well = not key.group.rotation.health(key.fingerprint, now).cause
            if is_well and self._retries[key] == WHEN_HEALTHY:
                self._readmitted.add(key)
                self.tried.discard(key.fingerprint)
                del self._retries[key]

    def pass_over(self, key: PooledKey) -> None:
        self.tried.add(key.fingerprint)
        self._retries.pop(key, None)

    def choose(self, now: float, within: float, paid_in: PaidKeys) -> Choice | None:
        self.too_far_off = None
        untried = self._best_untried(now, within, paid_in)
        if untried and untried.at - now <= within:
            return untried
        self.too_far_off = untried
        for choices in (self._probes(now, within), self._second_chances(now)):
            if (choice := _earliest(list(choices))) and choice.at - now <= within:
                return choice
        return None

    def for_hedge(self, first: "Lease", now: float, paid_in: PaidKeys) -> Choice | None:
        """A key that is free now. It neither pays nor goes keyless, unless the first call did."""
        for tier in self._tiers:
            groups = [group for group in tier if first.key.group.in_chain or not group.in_chain]
            choice = self._best_in(groups, now, 0.0, paid_in, may_pay=first.reservation.paid)
            if choice and choice.is_free(now):
                return choice
        return None

    def probe_under_way(self, now: float, within: float) -> bool:
        """Whether another request is probing something that this one could then use.

        If the caller can already be given a Retry-After, only a probe that has just begun counts.
        """
        since = now - min(within, _PROMPT_PROBE_SECONDS) if self.too_far_off else 0.0
        return any(h.probing_until > now and h.probed_at > since for h in self._resting(now))

    def _best_untried(self, now: float, within: float, paid_in: PaidKeys) -> Choice | None:
        too_late = []
        for tier in self._tiers:
            if choice := self._best_in(tier, now, within, paid_in):
                if choice.at - now <= within:
                    return choice
                too_late.append(choice)
        return _earliest(too_late)

    def _best_in(
        self,
        tier: Sequence[KeyGroup],
        now: float,
        within: float,
        paid_in: PaidKeys,
        *,
        may_pay: bool = True,
    ) -> Choice | None:
        soon = now + max(0.0, min(within, self.patience))
        wanted: list[Choice] = []
        kept: list[Choice] = []
        reluctant: list[Choice] = []
        for group in tier:
            if not self._is_open_to(group, now):
                continue
            paid_keys = paid_in(group)
            all_paid = len(paid_keys) == len(group.keys)
            included = [] if all_paid else self._offers(group, now, within, paid_keys)
            pays = may_pay and paid_keys and not _any_by(included, soon)
            paid = self._offers(group, now, within) if pays else []
            if group in self._slow:
                reluctant += included + paid
            elif group.name in self._order.chosen:
                wanted += included + paid
            else:
                (kept if group.name in self._order.kept else wanted).extend(included)
                reluctant += paid
            for choice in wanted:
                if choice.is_free(now):
                    return choice
        if reluctant and not _any_by(wanted + kept, soon):
            return _soonest(wanted + kept + reluctant, now)
        return _soonest(wanted if _any_by(wanted, now + within) else wanted + kept, now)

    def _offers(
        self, group: KeyGroup, now: float, within: float, but: Set[str] = frozenset()
    ) -> list[Choice]:
        """The group's best healthy key and, unless that is free, its rate-limited ones."""
        pick = self._pick(group, now, within, but)
        healthy = [Choice(group, pick)] if pick else []
        if pick and pick.free_at <= now:
            return healthy
        return healthy + [each for each in self._cooling(group, now) if each.pick.key not in but]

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

    def _pick(
        self, group: KeyGroup, now: float, within: float, but: Set[str] = frozenset()
    ) -> Pick | None:
        """After a failure, or for a probe, a key that has no failures of its own goes first."""
        rotation, skip = group.rotation, self.tried | but if but else self.tried
        if self._calls.get(group) or group.breaker.cause:
            clean = rotation.pick(now, skip | rotation.suspects)
            if clean and clean.free_at - now <= within:
                return clean
        return rotation.pick(now, skip)

    def _cooling(self, group: KeyGroup, now: float) -> Iterator[Choice]:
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
                choices = [Choice(group, pick)] if pick else [*self._cooling(group, now)]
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


def _soonest(choices: Sequence[Choice], now: float) -> Choice | None:
    """The first that is free, or else the one that can serve first."""
    return next((choice for choice in choices if choice.is_free(now)), None) or _earliest(choices)


def _any_by(choices: Sequence[Choice], moment: float) -> bool:
    return any(choice.at <= moment for choice in choices)


class CallNeeds(Protocol):
    """What the balancer needs to know of a call."""

    optional: bool

    def price_or_zero(self, group: KeyGroup) -> Price: ...

    def timeout(self, group: KeyGroup) -> float: ...


@dataclass(slots=True, eq=False)
class Lease:
    """The right to make one call now."""

    key: PooledKey
    claims: Claims
    reservation: Reservation
    began: float
    """On the running clock."""
    departure: Departure | None
    hedge: bool = False
    outraced: bool = False
    sent: bool = False

    def note_sent(self) -> None:
        self.sent = True
        if self.departure:
            self.departure.at = asyncio.get_running_loop().time()


class Balancer:
    def __init__(self, pool: Pool, request: Request, call: CallNeeds, order: Order) -> None:
        # `now` is the store's time, for slots and health. `clock` never jumps, for deadlines.
        self.now, self.clock = pool.shared.now, request.clock
        self._batch = batch = request.caller.batch
        # A provider may fail only some of a batch's searches, so each search makes its own probe.
        probes_for_itself = batch and not call.optional
        self.candidates = Candidates(order, math.inf if probes_for_itself else self.now())
        self.groups = self.candidates.groups
        """In their first order."""
        self.held_back: dict[PooledKey, Obstacle] = {}
        """The keys that a budget ruled out."""
        self._call, self._price, self._caller = call, call.price_or_zero, request.caller
        self._shared, self._health, self._budgets = pool.shared, pool.health, pool.budgets
        self._deadline = request.deadline
        self._wait_left = math.inf if batch else request.keys.config.max_wait_ms / 1000
        """How much longer the request may wait for a key, in all."""
        self._synced = False
        self._recounted = False
        self._rebookings_left = _MOST_REBOOKINGS

    def time_left(self) -> float:
        return self._deadline - self.clock()

    async def next_lease(self) -> Lease | None:
        """Wait for the best key that the request may still try. None if there is none in time."""
        if self._batch is None:
            return await self._find_lease()
        # A batch is in no hurry, so the time that it waits for a key is added to its deadline.
        left, candidates = self.time_left(), self.candidates
        async with self._batch.queue([g.name for g in candidates.groups], candidates.tried):
            self._deadline = self.clock() + left
            candidates.readmit(self.now())
            lease = await self._find_lease()
        self._deadline = self.clock() + left
        return lease

    def hedge_choice(self, first: Lease) -> Choice | None:
        choice = self.candidates.for_hedge(first, self.now(), self._paid_keys)
        return choice if choice and not _late_call_delay(choice.pick.account) else None

    async def insist_on(self, key: PooledKey) -> Lease | None:
        """A lease on this very key, whatever its health, though within its limits."""
        choice = Choice(key.group, key.group.rotation.pick_key(key.fingerprint, self.now()))
        if await self._reach_slot(choice, self._wait_left) is None:
            self.candidates.too_far_off = choice
            return None
        return await self._start(key, {}, may_pay=True)

    async def take(self, choice: Choice, within: float) -> Lease | None:
        """Turn a choice into a lease, unless it has been overtaken by events."""
        key, lease = choice.key, None
        claims: Claims = {}
        may_pay = key.fingerprint in self._paid_keys(key.group)
        # Check the budgets by the counts last read, so as not to book a slot in vain.
        has_cap = key.account in key.group.allowances or self._caller.monthly_cost is not None
        if key in self.held_back or (has_cap and self._is_held(key)):
            return None
        try:
            # Claim a probe before its slot, or each request that lost the claim would waste one.
            troubled = self._health.has_trouble
            free = troubled(key) and choice.pick.free_at <= self.now()
            if free and not await self._claim_probes(choice, claims):
                return None
            start_at = await self._reach_slot(choice, within)
            if start_at is None or self._overslept(key.account, start_at):
                return None
            if key.account.learned.per_second and not await self._reach_learned_slot(key):
                return None
            if key.account.limit.starts and not await self._wait_for_late_calls(key.account):
                return None
            # The key may have been rested during the wait, by this process or another.
            if not troubled(key) or await self._claim_probes(choice, claims):
                lease = await self._start(key, claims, may_pay=may_pay)
            return lease
        finally:
            for record in claims if lease is None else ():
                await self._health.end_probe(record, claims[record])

    async def _find_lease(self) -> Lease | None:
        batch, candidates = self._batch, self.candidates
        while self.time_left() > 0:
            now, within = self.now(), self._longest_wait()
            choice = candidates.choose(now, within, self._paid_keys)
            if not self._synced:
                self._synced = True
                # Read the store first, unless no news from it could better this choice.
                if not (choice and self._is_best_case(choice, now)):
                    await self._shared.sync()
                    await self._budgets.recount(self.groups, now - _RECOUNT_SECONDS)
                    continue
                within = 0.0
            if choice is None:
                waited = await self._await_probe(now, within)
                if not (waited or await self._recount_allowances(within)):
                    return None
            elif batch and not batch.affords(price := self._price(choice.group).credits):
                await batch.wait_for_refund(price)
            elif batch and choice.at - now > BOOKING_HORIZON:
                await self._wait(min(choice.at - now - BOOKING_HORIZON, _BATCH_POLL_SECONDS))
            elif choice.rests_until > now:
                await self._wait(choice.rests_until - now)
            elif lease := await self.take(choice, within):
                return lease
        return None

    def _is_best_case(self, choice: Choice, now: float) -> bool:
        """Whether it is a healthy key of the first group that is free now, and pays nothing."""
        group, usual = choice.group, not (choice.last_resort or choice.pick.booked)
        if not (usual and group is self.groups[0] and choice.is_free(now)):
            return False
        return not (group.provider.free and choice.pick.key in self._paid_keys(group))

    def _longest_wait(self) -> float:
        return max(0.0, min(self._wait_left, self.time_left()))

    def _paid_keys(self, group: KeyGroup) -> Set[str]:
        """The keys with which this call would be paid. Those that may not pay are held back."""
        paid = self._budgets.paid_keys(group, self._price)
        if paid and (group.allowances or group.has_cost_cap):
            for fingerprint in paid - self.candidates.tried:
                self._is_held(group.keys[fingerprint])
        return paid

    def _is_held(self, key: PooledKey) -> bool:
        price = self._price(key.group)
        fits = self._budgets.token_affords(self._caller, key, price)
        if hold := self._budgets.hold(key, price) if fits else "token":
            self._hold_back(key, hold)
        return hold is not None

    def _hold_back(self, key: PooledKey, hold: Hold, store_problem: str | None = None) -> None:
        self.held_back[key] = held_obstacle(key, self.now(), hold, store_problem)
        self.candidates.pass_over(key)

    async def _await_probe(self, now: float, within: float) -> bool:
        """Wait a moment if another request is probing what this one could then use."""
        if under_way := self.candidates.probe_under_way(now, within):
            await asyncio.sleep(PROBE_POLL_SECONDS)
            await self._shared.sync()
        return under_way

    async def _recount_allowances(self, within: float) -> bool:
        """Try the capped keys once more: credits may have been refunded, or the store be back."""
        if self._recounted or not (self.held_back or any(g.allowances for g in self.groups)):
            return False
        self._recounted = True
        if any(each.trouble.reason == "outage" for each in self.held_back.values()):
            await self._shared.wait_for_store(min(within, STORE_WAIT_SECONDS))
        await self._budgets.recount(self.groups, self.now())
        self.candidates.tried -= {key.fingerprint for key in self.held_back}
        self.held_back.clear()
        return True

    async def _claim_probes(self, choice: Choice, claims: Claims) -> bool:
        """Become the probe of the provider and of the key, if they rest. False if it is not due."""
        for record, health in (await self._health.resting(choice.key)).items():
            if is_claimed(health, claims.get(record)):
                continue
            now, limited = self.now(), health.cause == "rate_limit"
            early = limited or (choice.last_resort and health.cause != "quota")
            due = (health.retry_at if early else health.until) <= now
            if not due or health.is_probed(now, last_resort=choice.last_resort):
                return False
            seconds = min(self._call.timeout(choice.group), self.time_left()) + 1
            ends_at = now + (_RATE_PROBE_SECONDS if limited else seconds)
            claims[record] = claim = health._replace(probed_at=now, probing_until=ends_at)
            if not await self._health.start_probe(record, health, claim):
                del claims[record]
                return False
        return True

    async def _reach_slot(self, choice: Choice, within: float) -> float | None:
        """Book the key's next slot and wait for it. Returns its time."""
        rotation, pick, account = choice.group.rotation, choice.pick, choice.pick.account
        start_at: float | None = pick.free_at
        if not rotation.serve(pick):
            name, least_turn = PACE + account.name, rotation.least_turn(account)
            start_at = await self._shared.book(name, account.limit, within, least_turn)
        if start_at is not None and (delay := start_at - self.now()) > 0:
            try:
                await self._wait(delay)
            except asyncio.CancelledError:
                rotation.give_back(pick, start_at)
                raise
        return start_at

    def _overslept(self, account: Account, start_at: float) -> bool:
        """Whether the slot must be booked again, since a late call could overfill a window."""
        late = self.now() - start_at
        if account.limit.starts and late > _LATENESS_IN_A_WINDOW and self._rebookings_left:
            self._rebookings_left -= 1
            return True
        return late > _MOST_LATENESS

    async def _reach_learned_slot(self, key: PooledKey) -> bool:
        """Book and wait for a slot at the learned rate, which may be new since the first wait."""
        if (limit := key.account.learned_limit(self.now())) is None:
            return True
        start_at = await self._shared.book(PACE + key.rate_record, limit, self._longest_wait(), 0.0)
        while start_at is not None and (delay := start_at - self.now()) > 0:
            await self._wait(delay)
            # If a still lower rate was learned meanwhile, the slot moves back in proportion.
            latest, since = key.account.learned_limit(self.now()), key.account.learned.at
            if latest and latest.interval > limit.interval:
                start_at += max(0, start_at - since) * (latest.interval / limit.interval - 1)
                limit = latest
                if start_at - self.now() > self._longest_wait():
                    return False
        return start_at is not None and self.now() - start_at <= _MOST_LATENESS

    async def _wait_for_late_calls(self, account: Account) -> bool:
        """Wait until calls that left late are out of the vendor's window. False at the deadline."""
        while delay := _late_call_delay(account):
            await self._wait(min(delay, self.time_left()))
            if self.time_left() <= 0:
                return False
        return True

    async def _start(self, key: PooledKey, claims: Claims, *, may_pay: bool) -> Lease | None:
        """Reserve the call's price in every budget."""
        batch, price, reservation = self._batch, self._price(key.group), None
        if batch and not batch.reserve(price.credits):
            return None
        departure = key.account.departures.add(asyncio.get_running_loop().time())
        try:
            reservation = await self._budgets.reserve(key, price, self._caller, may_pay=may_pay)
        finally:
            if batch and not reservation:
                batch.settle(price.credits, 0)
        if not reservation:
            # If its included credits have only just run out, it is chosen again as a paid key.
            became_paid = not may_pay and self._budgets.is_paid(key, price)
            if not (self._is_held(key) or became_paid):
                hold: Hold = "allowance" if self._budgets.of(key).caps else "cost"
                self._hold_back(key, hold, self._shared.problem)
            return None
        self.candidates.started(key)
        return Lease(key, claims, reservation, self.clock(), departure)

    async def _wait(self, seconds: float) -> None:
        self._wait_left -= seconds
        self.candidates.patience -= seconds
        await asyncio.sleep(max(seconds, _SHORTEST_SLEEP))
        await self._shared.sync()


def _late_call_delay(account: Account) -> float:
    return account.departures.delay(asyncio.get_running_loop().time())
