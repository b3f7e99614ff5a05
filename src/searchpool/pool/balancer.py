"""The load balancer: finds one request its next key, and waits for its slot.

In order of preference:

1. a healthy key that is free now, from the first provider that has one;
2. whichever comes first of a busy key's next slot and a rate-limited key's Retry-After;
3. when no healthy key is left, a key whose breaker is open, as its one probe;
4. once only, a key that this request found rate-limited or unreachable.
"""

import asyncio
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from searchpool.pool.accounting import Accounting
from searchpool.pool.budget import BOOKING_HORIZON, BatchBudget
from searchpool.pool.health import KeyHealth
from searchpool.pool.keys import KeyGroup, PooledKey
from searchpool.scheduling.departures import Departure
from searchpool.scheduling.pace import ARRIVAL_MARGIN
from searchpool.scheduling.rotation import Account, Pick
from searchpool.state.shared import PACE, SharedState

_LATENESS_ALLOWED = ARRIVAL_MARGIN * 0.6
_MOST_REBOOKINGS = 2
_PROBE_POLL_SECONDS = 0.05
_BATCH_POLL_SECONDS = 1.0
_SHORTEST_SLEEP = 0.001

Tiers = Sequence[Sequence[KeyGroup]]
"""A later tier serves only when an earlier one cannot within the time allowed."""


class Terms(Protocol):
    def price(self, group: KeyGroup) -> float: ...

    def timeout(self, group: KeyGroup) -> float: ...


@dataclass(slots=True)
class Deadline:
    """The time that one request has, over all its passes."""

    at: float
    """On the event loop's clock, which never jumps."""
    wait: float
    """How much of it may still be spent waiting for a key."""
    clock: Callable[[], float]

    @property
    def left(self) -> float:
        return self.at - self.clock()

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """Give back the time spent inside."""
        left = self.left
        yield
        self.at += left - self.left


@dataclass(slots=True, eq=False)
class Lease:
    """The right to make one call now."""

    key: PooledKey
    probe: bool
    prepaid: float
    began: float
    """On the event loop's clock."""
    departure: Departure | None
    hedge: bool = False
    outraced: bool = False

    def note_sent(self) -> None:
        if self.departure:
            self.departure.at = asyncio.get_running_loop().time()


class Choice(NamedTuple):
    group: KeyGroup
    pick: Pick
    rests_until: float = 0.0
    despite_breaker: bool = False

    @property
    def at(self) -> float:
        return max(self.pick.free_at, self.rests_until)


class Balancer:
    def __init__(
        self,
        tiers: Tiers,
        call: Terms,
        budget: BatchBudget | None,
        shared: SharedState,
        health: KeyHealth,
        accounting: Accounting,
    ) -> None:
        self.tried: set[str] = set()
        self.too_far_off: Choice | None = None
        """An untried key that would have served, had the request been able to wait."""
        self.now = shared.now
        self._tiers = [list(tier) for tier in tiers if tier]
        self.groups = self._groups
        """In their first order."""
        config = self.groups[0].config
        wait = math.inf if budget else config.max_wait_ms / 1000
        self.clock = clock = asyncio.get_running_loop().time
        self.deadline = Deadline(clock() + config.deadline_ms / 1000, wait, clock)
        self._price, self._timeout = call.price, call.timeout
        self._budget = budget
        self._shared = shared
        self._health = health
        self._accounting = accounting
        self._started_at = shared.now()
        self._synced = False
        self._second_chances: dict[PooledKey, float] | None = {}
        self._rebookings = 0

    def demote(self, group: KeyGroup) -> None:
        """Let the other providers go before this one's other keys."""
        if group in self._groups:
            self.drop(group)
            self._tiers[-1].append(group)

    def drop(self, group: KeyGroup) -> None:
        self._tiers = [[other for other in tier if other is not group] for tier in self._tiers]

    def allow_retry(self, key: PooledKey, delay: float) -> None:
        if self._second_chances is not None and key.group.provider.settings.retry:
            self._second_chances[key] = self.now() + delay

    async def next_lease(self) -> Lease | None:
        deadline = self.deadline
        if self._budget is None:
            return await self._find_lease()
        # A batch is in no hurry, so its deadline stands still while it waits for a key.
        with deadline.stopped():
            queue = self._budget.queue([group.name for group in self._groups], self.tried)
            await queue.acquire()
        try:
            with deadline.stopped():
                return await self._find_lease()
        finally:
            queue.release()

    async def _find_lease(self) -> Lease | None:
        budget = self._budget
        while (left := self.deadline.left) > 0:
            now = self.now()
            within = max(0.0, min(self.deadline.wait, left))
            choice = self._choose(now, within)
            if not self._synced:
                self._synced = True
                if not (choice and self._is_best_case(choice, now)):
                    await self._shared.sync()
                    continue
                within = 0.0
            if choice is None:
                if not self._probe_under_way(now):
                    return None
                await asyncio.sleep(min(_PROBE_POLL_SECONDS, left))
                await self._shared.sync()
            elif budget and not budget.affords(price := self._price(choice.group)):
                await budget.wait_for_refund(price)
            elif budget and choice.at - now > BOOKING_HORIZON:
                await self._wait(min(choice.at - now - BOOKING_HORIZON, _BATCH_POLL_SECONDS))
            elif choice.rests_until > now:
                await self._wait(choice.rests_until - now)
            elif lease := await self._take(choice, within):
                return lease
        return None

    async def free_lease(self) -> Lease | None:
        """A lease on a healthy key, if one needs no waiting."""
        now = self.now()
        choice = self._healthy(now, 0.0)
        if not choice or choice.at > now or choice.pick.account.departures.delay(self.clock()):
            return None
        return await self._take(choice, 0.0)

    async def insist_on(self, key: PooledKey) -> Lease | None:
        """A lease on this very key, whatever its health, though within its limits."""
        pick = key.group.rotation.pick_key(key.fingerprint, self.now())
        choice = Choice(key.group, pick)
        if await self._reach_slot(choice, self.deadline.wait) is None:
            self.too_far_off = choice
            return None
        return await self._start(key, probe=False)

    @property
    def _groups(self) -> list[KeyGroup]:
        return [group for tier in self._tiers for group in tier]

    def _is_best_case(self, choice: Choice, now: float) -> bool:
        """No news from other processes could better it, so its booking may bring that news."""
        healthy = not (choice.rests_until or choice.despite_breaker or choice.pick.booked)
        return healthy and choice.group is self.groups[0] and choice.pick.free_at <= now

    def _choose(self, now: float, within: float) -> Choice | None:
        self.too_far_off = None
        healthy = self._healthy(now, within)
        if healthy and healthy.at <= now:
            return healthy
        untried = _earliest([*self._cooling(now), *([healthy] if healthy else [])])
        if untried and untried.at - now <= within:
            return untried
        self.too_far_off = untried
        last_resorts = [self._retries(now)]
        if not healthy:
            last_resorts.insert(0, self._open_breakers(now))
        for choices in last_resorts:
            if (choice := _earliest(list(choices))) and choice.at - now <= within:
                return choice
        return None

    def _healthy(self, now: float, within: float) -> Choice | None:
        busy = []
        for tier in self._tiers:
            for group in tier:
                if pick := group.rotation.pick(now, self.tried):
                    if pick.free_at <= now:
                        return Choice(group, pick)
                    busy.append(Choice(group, pick))
            if any(choice.at - now <= within for choice in busy):
                break
        return _earliest(busy)

    def _cooling(self, now: float) -> Iterator[Choice]:
        for group in self._groups:
            for pick, health in group.rotation.troubled("rate_limit", now):
                if pick.key not in self.tried:
                    yield Choice(group, pick, health.retry_at)

    def _open_breakers(self, now: float) -> Iterator[Choice]:
        for group in self._groups:
            for pick, health in group.rotation.troubled("outage", now):
                # A probe that failed during this request has answered for this request too.
                stale = health.since <= self._started_at
                if stale and pick.key not in self.tried and health.probing_until <= now:
                    yield Choice(group, pick, despite_breaker=True)

    def _retries(self, now: float) -> Iterator[Choice]:
        for key, retry_at in (self._second_chances or {}).items():
            health = self._health.of(key)
            parked = health.cause in ("quota", "bad_key") or health.probing_until > now
            if not parked and key.group in self._groups and key.account.paused_until <= now:
                pick = key.group.rotation.pick_key(key.fingerprint, now)
                yield Choice(key.group, pick, max(retry_at, health.retry_at), True)

    def _probe_under_way(self, now: float) -> bool:
        """Whether another request is probing a key that this one could then use."""
        retryable = {key.fingerprint for key in self._second_chances or ()}
        return not self.too_far_off and any(
            health.probing_until > now and (pick.key not in self.tried or pick.key in retryable)
            for group in self._groups
            for cause in ("outage", "quota", "bad_key")
            for pick, health in group.rotation.troubled(cause, now)
        )

    async def _take(self, choice: Choice, within: float) -> Lease | None:
        """Turn a choice into a lease, unless it has been overtaken by events."""
        start_at = await self._reach_slot(choice, within)
        if start_at is None or self._overslept(choice, start_at):
            return None
        account = choice.pick.account
        if account.limit.starts and not await self._clear_of_late_calls(account):
            return None
        key = choice.group.keys[choice.pick.key]
        health, now = self._health.of(key), self.now()
        if health.needs_probe:
            due = health.until <= now or (choice.despite_breaker and health.cause == "outage")
            seconds = min(self._timeout(choice.group), self.deadline.left) + 1
            if not due or health.probing_until > now:
                return None
            return await self._health.start_probe(
                key, seconds, lambda: self._start(key, probe=True)
            )
        return None if health.retry_at > now else await self._start(key, probe=False)

    async def _reach_slot(self, choice: Choice, within: float) -> float | None:
        """Book the key's next slot and wait for it. Returns its time."""
        rotation, pick, account = choice.group.rotation, choice.pick, choice.pick.account
        rotation.served(pick)
        start_at: float | None = pick.free_at
        if not pick.booked:
            least_turn = rotation.least_turn(account)
            start_at = await self._shared.book(
                PACE + account.name, account.limit, within, least_turn
            )
        if start_at is not None and (delay := start_at - self.now()) > 0:
            try:
                await self._wait(delay)
            except asyncio.CancelledError:
                rotation.give_back(pick, start_at)
                raise
        return start_at

    def _overslept(self, choice: Choice, start_at: float) -> bool:
        """A start later than the margin could share the vendor's second with too many others."""
        late = choice.pick.account.limit.starts and self.now() - start_at > _LATENESS_ALLOWED
        if not late or self._rebookings == _MOST_REBOOKINGS:
            return False
        self._rebookings += 1
        return True

    async def _clear_of_late_calls(self, account: Account) -> bool:
        """Wait out the second in which they arrived. False if the deadline came first."""
        while delay := account.departures.delay(self.clock()):
            await self._wait(min(delay, self.deadline.left))
            if self.deadline.left <= 0:
                return False
        return True

    async def _start(self, key: PooledKey, *, probe: bool) -> Lease | None:
        departure = key.account.departures.add(self.clock())
        budget, prepaid = self._budget, 0.0
        if budget and not budget.hold(self._price(key.group)):
            return None
        if key.account in key.group.allowances:
            prepaid = self._price(key.group)
            if not await self._accounting.prepay(key, prepaid):
                if budget:
                    budget.settle(prepaid, 0)
                return None
        if key.fingerprint in self.tried:
            self._second_chances = None
        self.tried.add(key.fingerprint)
        return Lease(key, probe, prepaid, self.clock(), departure)

    async def _wait(self, seconds: float) -> None:
        self.deadline.wait -= seconds
        await asyncio.sleep(max(seconds, _SHORTEST_SLEEP))
        await self._shared.sync()


def _earliest(choices: Sequence[Choice]) -> Choice | None:
    return min(choices, key=lambda choice: choice.at, default=None)
