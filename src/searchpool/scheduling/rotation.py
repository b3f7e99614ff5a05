"""Whose turn it is among one provider's keys.

Keys that share a limit form an account, and take turns within it. Each account is in one of
three sorted queues, so that choosing looks only at their fronts:

    ready     has a healthy key and a free slot    sorted by the strategy
    busy      has a healthy key                    sorted by its next free slot
    resting   has no healthy key                   sorted by when it will have one
"""

import bisect
from collections import defaultdict, deque
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from searchpool.scheduling.health import HEALTHY, Cause, Health
from searchpool.scheduling.rate import Departures, LearnedRate, Limit, Pace

Queue = list[tuple[float, int]]
"""Sorted pairs of a rank and an index into `Rotation.accounts`."""


@dataclass(eq=False, slots=True)
class Account:
    name: str
    limit: Limit
    keys: deque[str]
    """Fingerprints, the next to serve first."""
    pace: Pace = field(default_factory=Pace)
    paused_until: float = 0.0
    learned: LearnedRate = field(default_factory=LearnedRate)
    learned_pace: Pace = field(default_factory=Pace)
    answered_at: float = 0.0
    """When this process's latest answered call started."""
    departures: Departures = field(init=False)

    def __post_init__(self) -> None:
        self.departures = Departures(self.limit)

    def learned_limit(self, now: float) -> Limit | None:
        return self.learned.limit(self.limit, now)

    def free_at(self, now: float) -> float:
        """When both its stated and its learned limit allow a call."""
        moment = self.pace.free_at(self.limit, now)
        if self.learned.per_second and (learned := self.learned_limit(now)):
            return max(moment, self.learned_pace.under(learned, now).free_at(learned, now))
        return moment

    @property
    def due(self) -> float:
        """Stride scheduling. Being due at mid-stride is what interleaves unequal weights evenly."""
        return self.pace.turn + self.limit.interval / 2


class Pick(NamedTuple):
    key: str
    account: Account
    free_at: float
    booked: bool = False
    """The slot at `free_at` is already booked, by a search that was then cancelled."""


class Rotation:
    def __init__(self, accounts: Sequence[Account], *, least_used: bool) -> None:
        self.accounts = accounts
        self.suspects: set[str] = set()
        """The keys whose latest call failed."""
        self._least_used = least_used
        self._indexes = {account: index for index, account in enumerate(accounts)}
        self._account_of = {key: account for account in accounts for key in account.keys}
        self._health: dict[str, Health] = {}
        self._troubled: dict[Cause | None, dict[str, Health]] = defaultdict(dict)
        self._latest_due = 0.0
        # Buckets keep their order by tokens only if they fill alike, so each limit gets a queue.
        self._ready: dict[Limit | None, Queue] = defaultdict(list)
        self._busy: Queue = []
        self._resting: Queue = []
        self._given_back: list[Pick] = []
        self._places: dict[Account, tuple[Queue, tuple[float, int]]] = {}
        for account in accounts:
            self._enqueue(account, 0.0)

    def health(self, key: str, now: float) -> Health:
        health = self._health.get(key, HEALTHY)
        return health if health is HEALTHY else health.seen_at(now)

    def set_health(self, key: str, health: Health, now: float) -> None:
        self._troubled[self._health.get(key, HEALTHY).cause].pop(key, None)
        self._health[key] = self._troubled[health.cause][key] = health
        (self.suspects.add if health.failures else self.suspects.discard)(key)
        self._enqueue(self._account_of[key], now)

    def set_pace(self, account: Account, pace: Pace, now: float) -> None:
        account.pace = pace.under(account.limit, now)
        self._latest_due = max(self._latest_due, account.due - account.limit.interval)
        self._enqueue(account, now)

    def set_learned(self, account: Account, rate: LearnedRate, pace: Pace, now: float) -> None:
        account.learned, account.learned_pace = rate, pace
        self._enqueue(account, now)

    def pause(self, account: Account, until: float, now: float) -> None:
        account.paused_until = until
        self._enqueue(account, now)

    def least_turn(self, account: Account) -> float:
        """The turn at which `account` is level with the others."""
        return self._latest_due - account.limit.interval / 2

    def pick(self, now: float, skip: Container[str]) -> Pick | None:
        """The healthy key whose turn it is or, if none is free, the one that will be first."""
        for queue in (self._resting, self._busy):
            while queue and queue[0][0] <= now:
                self._enqueue(self.accounts[queue[0][1]], now)
        fronts = [pick for queue in self._ready.values() if (pick := self._first(queue, now, skip))]
        if len(fronts) > 1:
            return max(fronts, key=lambda pick: _fullness(pick.account, now))
        if fronts:
            return fronts[0]
        return self._spare_slot(now, skip) or self._first(self._busy, now, skip)

    def pick_key(self, key: str, now: float) -> Pick:
        """A pick of this very key, whatever its health."""
        account = self._account_of[key]
        return Pick(key, account, max(account.paused_until, account.free_at(now)))

    def serve(self, pick: Pick) -> bool:
        """Send the key to the back of its account, and say whether its slot is booked already."""
        pick.account.keys.remove(pick.key)
        pick.account.keys.append(pick.key)
        if booked := pick.booked and pick in self._given_back:
            self._given_back.remove(pick)
        return booked

    def give_back(self, pick: Pick, start_at: float) -> None:
        """Offer an unused slot to the next search, or impatient callers could waste them all."""
        slot = pick._replace(free_at=start_at, booked=True)
        bisect.insort(self._given_back, slot, key=lambda slot: slot.free_at)

    def troubled(self, cause: Cause, now: float) -> Iterator[tuple[Pick, Health]]:
        """The keys that rest for `cause`."""
        for key, health in self._troubled[cause].items():
            if self._account_of[key].paused_until <= now and health.seen_at(now).cause:
                yield self.pick_key(key, now), health

    def first_to_return(self, now: float) -> Pick | None:
        """The resting key that will be usable first."""
        if not self._resting:
            return None
        usable_at, index = self._resting[0]
        account = self.accounts[index]
        key = min(account.keys, key=lambda key: self.health(key, now).usable_at)
        return Pick(key, account, usable_at)

    def _spare_slot(self, now: float, skip: Container[str]) -> Pick | None:
        while self._given_back and self._given_back[0].free_at < now:
            del self._given_back[0]
        for slot in self._given_back:
            rests_until = max(slot.account.paused_until, self.health(slot.key, now).usable_at)
            if slot.key not in skip and rests_until <= now:
                return slot
        return None

    def _first(self, queue: Queue, now: float, skip: Container[str]) -> Pick | None:
        for _, index in queue:
            for key in self.accounts[index].keys:
                if key not in skip and self.health(key, now).usable_at <= now:
                    return self.pick_key(key, now)
        return None

    def _enqueue(self, account: Account, now: float) -> None:
        if place := self._places.get(account):
            queue, entry = place
            del queue[bisect.bisect_left(queue, entry)]
        queue, rank = self._place(account, now)
        entry = (rank, self._indexes[account])
        bisect.insort(queue, entry)
        self._places[account] = (queue, entry)

    def _place(self, account: Account, now: float) -> tuple[Queue, float]:
        if (usable_at := max(account.paused_until, self._usable_at(account, now))) > now:
            return self._resting, usable_at
        if (free_at := account.free_at(now)) > now:
            return self._busy, free_at
        if self._least_used:
            return self._ready[account.limit], account.pace.full_at
        return self._ready[None], account.due

    def _usable_at(self, account: Account, now: float) -> float:
        for key in account.keys:
            if self.health(key, now).usable_at <= now:
                return now
        return min(self.health(key, now).usable_at for key in account.keys)


def _fullness(account: Account, now: float) -> tuple[float, float]:
    return account.pace.tokens(account.limit, now), -account.pace.full_at
