"""The load balancer: turns one request's best candidate into the right to make a call.

That may take a probe's lease, a slot of the key's rate, and credits under each cap.
"""

import asyncio
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from searchpool.config.schema import Config
from searchpool.models import Bill
from searchpool.pool.accounting import Accounting
from searchpool.pool.budget import BOOKING_HORIZON, BatchBudget
from searchpool.pool.candidates import PROBE_POLL_SECONDS, Candidates, Choice, Tiers
from searchpool.pool.health import HealthTracker, is_claimed
from searchpool.pool.keys import KeyGroup, PooledKey
from searchpool.scheduling.health import Health
from searchpool.scheduling.rate import ARRIVAL_MARGIN, Departure
from searchpool.scheduling.rotation import Account
from searchpool.state.ledger import STORE_WAIT_SECONDS, Charge
from searchpool.state.shared import PACE, SharedState
from searchpool.transport import running_clock

_LATENESS_IN_A_WINDOW = ARRIVAL_MARGIN * 0.6
_MOST_LATENESS = 1.0
_MOST_REBOOKINGS = 2
_RATE_PROBE_SECONDS = 1.0
"""A 429 comes quickly, so a probe that has had none for this long need hold nobody back."""
_RECOUNT_SECONDS = 1.0
_BATCH_POLL_SECONDS = 1.0
_SHORTEST_SLEEP = 0.001

Claims = dict[str, Health]
"""The probes that one call holds, by record."""


class Terms(Protocol):
    optional: bool

    def price(self, group: KeyGroup) -> float: ...

    def timeout(self, group: KeyGroup) -> float: ...

    def deadline(self, config: Config) -> float: ...


@dataclass(slots=True)
class Deadline:
    """The time that one request has, over all its passes."""

    at: float
    """On the running clock, which never jumps."""
    wait: float
    """How much of it may still be spent waiting for a key."""
    clock: Callable[[], float]

    @property
    def left(self) -> float:
        return self.at - self.clock()

    @property
    def within(self) -> float:
        """The longest wait for a key that may begin now."""
        return max(0.0, min(self.wait, self.left))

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
    claims: Claims
    price: float
    charge: Charge | None
    """What was counted against the account's allowance."""
    began: float
    """On the running clock."""
    departure: Departure | None
    hedge: bool = False
    outraced: bool = False
    sent: bool = False
    counted: Bill | None = None
    """What the call was expected to cost, once that is in the totals."""

    def note_sent(self) -> None:
        self.sent = True
        if self.departure:
            self.departure.at = asyncio.get_running_loop().time()


class Balancer:
    def __init__(
        self,
        tiers: Tiers,
        call: Terms,
        budget: BatchBudget | None,
        shared: SharedState,
        health: HealthTracker,
        accounting: Accounting,
    ) -> None:
        self.now = shared.now
        # A provider may fail only some of a batch's searches, so each gets to make its own probe.
        takes_turns = budget and not call.optional
        self.candidates = Candidates(tiers, math.inf if takes_turns else shared.now())
        self.groups = self.candidates.groups
        """In their first order."""
        self.held_back: dict[PooledKey, str | None] = {}
        """The keys that an allowance ruled out, with the store's problem if that is why."""
        config = self.groups[0].config
        wait = math.inf if budget else config.max_wait_ms / 1000
        self.clock = clock = running_clock().time
        self.deadline = Deadline(clock() + call.deadline(config), wait, clock)
        self._call = call
        self._budget = budget
        self._shared = shared
        self._health = health
        self._accounting = accounting
        self._synced = False
        self._recounted = False
        self._rebookings_left = _MOST_REBOOKINGS

    async def next_lease(self) -> Lease | None:
        deadline, candidates = self.deadline, self.candidates
        if self._budget is None:
            return await self._find_lease()
        # A batch is in no hurry, so its deadline stands still while it waits for a key.
        with deadline.stopped():
            queue = self._budget.queue([g.name for g in candidates.groups], candidates.tried)
            await queue.acquire()
        try:
            candidates.readmit(self.now())
            with deadline.stopped():
                return await self._find_lease()
        finally:
            queue.release()

    def free_choice(self) -> Choice | None:
        """A healthy key that needs no waiting."""
        now = self.now()
        choice = self.candidates.healthy(now, 0.0)
        return choice if choice and choice.at <= now and not _delay(choice.pick.account) else None

    async def insist_on(self, key: PooledKey) -> Lease | None:
        """A lease on this very key, whatever its health, though within its limits."""
        choice = Choice(key.group, key.group.rotation.pick_key(key.fingerprint, self.now()))
        if await self._reach_slot(choice, self.deadline.wait) is None:
            self.candidates.too_far_off = choice
            return None
        return await self._start(key, {})

    async def take(self, choice: Choice, within: float) -> Lease | None:
        """Turn a choice into a lease, unless it has been overtaken by events."""
        key, lease = choice.key, None
        claims: Claims = {}
        if key.account in key.group.allowances and not self._seems_affordable(key):
            return None
        try:
            # Or every request that waits for a probe's turn would use up a slot.
            troubled = self._health.has_trouble
            free = troubled(key) and choice.pick.free_at <= self.now()
            if free and not await self._claim_probes(choice, claims):
                return None
            start_at = await self._reach_slot(choice, within)
            if start_at is None or self._overslept(key.account, start_at):
                return None
            if key.account.learned.per_second and not await self._reach_learned_slot(key):
                return None
            if key.account.limit.starts and not await self._clear_of_late_calls(key.account):
                return None
            # The wait, and the news that came with the booking, may have rested it.
            if not troubled(key) or await self._claim_probes(choice, claims):
                lease = await self._start(key, claims)
            return lease
        finally:
            for record in claims if lease is None else ():
                await self._health.end_probe(record, claims[record])

    async def _find_lease(self) -> Lease | None:
        budget, candidates = self._budget, self.candidates
        while (left := self.deadline.left) > 0:
            now = self.now()
            within = max(0.0, min(self.deadline.wait, left))
            choice = candidates.choose(now, within)
            if not self._synced:
                self._synced = True
                if not (choice and self._is_best_case(choice, now)):
                    await self._shared.sync()
                    await self._accounting.recount(self.groups, now - _RECOUNT_SECONDS)
                    continue
                within = 0.0
            if choice is None:
                waited = await self._await_probe(now, within)
                if not (waited or await self._recount_allowances(within)):
                    return None
            elif budget and not budget.affords(price := self._price(choice.group)):
                await budget.wait_for_refund(price)
            elif budget and choice.at - now > BOOKING_HORIZON:
                await self._wait(min(choice.at - now - BOOKING_HORIZON, _BATCH_POLL_SECONDS))
            elif choice.rests_until > now:
                await self._wait(choice.rests_until - now)
            elif lease := await self.take(choice, within):
                return lease
        return None

    def _is_best_case(self, choice: Choice, now: float) -> bool:
        """No news from other processes could better it, so its booking may bring that news."""
        healthy = not (choice.rests_until or choice.last_resort or choice.pick.booked)
        return healthy and choice.group is self.groups[0] and choice.pick.free_at <= now

    def _price(self, group: KeyGroup) -> float:
        try:
            return self._call.price(group)
        except Exception:  # An adapter's bug, on which the attempt will fail before its call.
            return 0.0

    def _seems_affordable(self, key: PooledKey) -> bool:
        """By the counts last read, which spares the store and the key's slots."""
        if self._accounting.affords(key, self._price(key.group)):
            return True
        self._hold_back(key, None)
        return False

    def _hold_back(self, key: PooledKey, store_problem: str | None) -> None:
        self.held_back[key] = store_problem
        self.candidates.pass_over(key)

    async def _await_probe(self, now: float, within: float) -> bool:
        """For a moment, if another request is making one that matters to this one."""
        if under_way := self.candidates.probe_under_way(now, within):
            await asyncio.sleep(PROBE_POLL_SECONDS)
            await self._shared.sync()
        return under_way

    async def _recount_allowances(self, within: float) -> bool:
        """Once, before giving up: credits may have been given back, or the store may return."""
        if self._recounted or not any(group.allowances for group in self.groups):
            return False
        self._recounted = True
        if any(self.held_back.values()):
            await self._shared.wait_for_store(min(within, STORE_WAIT_SECONDS))
        await self._accounting.recount(self.groups, self.now())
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
            seconds = min(self._call.timeout(choice.group), self.deadline.left) + 1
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

    def _overslept(self, account: Account, start_at: float) -> bool:
        """A late start could share the vendor's window with too many others."""
        late = self.now() - start_at
        if account.limit.starts and late > _LATENESS_IN_A_WINDOW and self._rebookings_left:
            self._rebookings_left -= 1
            return True
        return late > _MOST_LATENESS

    async def _reach_learned_slot(self, key: PooledKey) -> bool:
        """After the stated one, since the rate may have been learned during that wait."""
        if (limit := key.account.learned_limit(self.now())) is None:
            return True
        start_at = await self._shared.book(PACE + key.rate_record, limit, self.deadline.within, 0.0)
        while start_at is not None and (delay := start_at - self.now()) > 0:
            await self._wait(delay)
            # A lower rate stretches the slots that were booked, as `Pace.under` does their end.
            latest, since = key.account.learned_limit(self.now()), key.account.learned.at
            if latest and latest.interval > limit.interval:
                start_at += max(0, start_at - since) * (latest.interval / limit.interval - 1)
                limit = latest
                if start_at - self.now() > self.deadline.within:
                    return False
        return start_at is not None and self.now() - start_at <= _MOST_LATENESS

    async def _clear_of_late_calls(self, account: Account) -> bool:
        """Wait out the second in which they arrived. False if the deadline came first."""
        while delay := _delay(account):
            await self._wait(min(delay, self.deadline.left))
            if self.deadline.left <= 0:
                return False
        return True

    async def _start(self, key: PooledKey, claims: Claims) -> Lease | None:
        account, budget = key.account, self._budget
        price, charge, charged = self._price(key.group), None, None
        if budget and not budget.hold(price):
            return None
        departure = account.departures.add(asyncio.get_running_loop().time())
        if account in key.group.allowances:
            try:
                charge, charged = await self._accounting.charge(key, price)
            finally:
                if budget and not charged:
                    budget.settle(price, 0)
            if not charged:
                self._hold_back(key, self._shared.problem if charged is None else None)
                return None
        self.candidates.started(key)
        return Lease(key, claims, price, charge, self.clock(), departure)

    async def _wait(self, seconds: float) -> None:
        self.deadline.wait -= seconds
        await asyncio.sleep(max(seconds, _SHORTEST_SLEEP))
        await self._shared.sync()


def _delay(account: Account) -> float:
    return account.departures.delay(asyncio.get_running_loop().time())
