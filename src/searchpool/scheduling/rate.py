"""Rate limits: when a key may next be used, and which rate its vendor really allows.

Two rules hold at once. A token bucket, kept as the one moment at which it will be full again,
bounds the long run. A sliding window over the latest starts bounds any one second. A slot may be
booked in the future, so callers are served in order of arrival with no queue to share.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

ARRIVAL_MARGIN = 0.05
"""Seconds added to each second, because the vendor counts arrivals and the network jitters."""

CLOCK_SLACK = 5.0
"""A record written further in the future than this predates a clock jump, and is void."""

_MOST_STARTS_KEPT = 50

_CATCH_UP = ARRIVAL_MARGIN * 0.2
"""After a late call, each second gives up this much of its margin, until calls are on time."""

LONGEST_WINDOW = 60.0
"""Vendors count a rate over at most this many seconds."""

_USUAL_WINDOWS = (1, 10, 60)
_MARGIN = 0.95
_STEP_DOWN = 0.9
_LARGEST_BURST = 10
_SLOWEST = 1 / LONGEST_WINDOW
_SLOWEST_ON_FEW_CALLS = 0.5
_FEW_CALLS = 5

_CALLS_IN_PERIOD = 40
_SHORTEST_PERIOD, _LONGEST_PERIOD = 30.0, 120.0
_FORGOTTEN_AFTER_PERIODS = 10

_MEMORY_SECONDS = 15.0
_LEAST_SHARE = 0.1


class Limit(NamedTuple):
    interval: float
    """Seconds for the bucket to gain one token."""
    burst: int
    starts: int = 0
    """At most this many starts in any `window` seconds. Zero: no such rule."""
    window: float = 0.0

    @classmethod
    def of(cls, rpm: float, burst: int, qps: float | None) -> Self:
        interval = 60 / rpm
        if burst == 1 and (qps is None or qps * interval > 1):
            # Without a burst to absorb jitter, the spacing itself needs the margin.
            return cls(interval, 1, 1, interval + ARRIVAL_MARGIN * min(1, interval))
        if qps is None:
            return cls(interval, burst)
        if qps < 1:
            return cls(interval, burst, 1, 1 / qps + ARRIVAL_MARGIN)
        # A large figure is spread over parts of the second, which keeps the record short.
        parts = math.ceil(qps / _MOST_STARTS_KEPT)
        return cls(interval, burst, math.floor(qps / parts), (1 + ARRIVAL_MARGIN) / parts)

    @property
    def spacing(self) -> float:
        """The average seconds between calls, in the long run."""
        return max(self.interval, self.window / self.starts if self.starts else 0)

    @property
    def peak(self) -> float:
        """The most calls that it lets through in a second."""
        by_bucket = self.burst - 1 + 1 / self.interval
        return min(by_bucket, self.starts / self.window) if self.starts else by_bucket


class Pace(NamedTuple):
    """What has been booked on one limit."""

    written_at: float = 0.0
    interval: float = 1.0
    """The interval of the limit under which `full_at` was worked out."""
    full_at: float = 0.0
    turn: float = 0.0
    """The place in the weighted rotation: each booking moves it on by one `interval`."""
    starts: tuple[float, ...] = ()
    booked: int = 0
    """How many slots have been booked so far."""

    @classmethod
    def decode(cls, text: str) -> Self:
        if not text:
            return cls()
        written_at, interval, full_at, turn, booked, *starts = map(float, text.split())
        return cls(written_at, interval, full_at, turn, tuple(starts), int(booked))

    def encode(self) -> str:
        return " ".join(map(repr, (*self[:4], self.booked, *self.starts)))

    def under(self, limit: Limit, now: float) -> "Pace":
        """This record as it stands after any change of the rate, or a jump of the clock."""
        if self.written_at > now + CLOCK_SLACK:
            return Pace(turn=self.turn)
        if self.interval == limit.interval or not self.written_at:
            return self
        owed = (self.full_at - self.written_at) / self.interval
        return self._replace(
            interval=limit.interval, full_at=self.written_at + owed * limit.interval
        )

    def free_at(self, limit: Limit, now: float) -> float:
        """The first moment, from `now` on, at which another call may start."""
        moment = max(now, self.full_at - (limit.burst - 1) * limit.interval)
        if 0 < limit.starts <= len(self.starts):
            return max(moment, self.starts[-limit.starts] + limit.window)
        return moment

    def tokens(self, limit: Limit, now: float) -> float:
        return limit.burst - max(0.0, self.full_at - now) / limit.interval


class Booking(NamedTuple):
    start_at: float | None
    """None if the next slot is too far off, in which case nothing was booked."""
    pace: Pace


def book(pace: Pace, limit: Limit, now: float, within: float, least_turn: float) -> Booking:
    """Take the next slot, if it comes `within` so many seconds.

    `least_turn` keeps a key that was away from being owed every turn that it missed.
    """
    pace = pace.under(limit, now)
    start_at = pace.free_at(limit, now)
    if start_at - now > within:
        return Booking(None, pace)
    starts: tuple[float, ...] = ()
    if limit.starts:
        recent = [start for start in pace.starts if start + limit.window > now]
        starts = (*recent, start_at)[-limit.starts :]
    full_at = max(pace.full_at, start_at) + limit.interval
    turn = max(pace.turn, least_turn) + limit.interval
    return Booking(start_at, Pace(now, limit.interval, full_at, turn, starts, pace.booked + 1))


@dataclass(slots=True, eq=False)
class Departure:
    at: float


class Departures:
    """When this process's latest calls on one limit really left.

    A slot says when a call may start, but the vendor counts when it arrives. A call that first had
    to open a connection arrives late, and would share a second with prompt calls of later slots.
    """

    def __init__(self, limit: Limit) -> None:
        self._most = limit.starts
        self._gap = limit.window - _CATCH_UP * min(1, limit.window)
        self._latest: list[Departure] = []

    def delay(self, now: float) -> float:
        """The seconds until another call may leave."""
        if not self._most or len(self._latest) < self._most:
            return 0.0
        return max(0.0, self._first().at + self._gap - now)

    def add(self, now: float) -> Departure | None:
        """Count a call, whose time is to be corrected as it leaves. None if no rule needs it."""
        if not self._most:
            return None
        if len(self._latest) == self._most:
            self._latest.remove(self._first())
        self._latest.append(departure := Departure(now))
        return departure

    def _first(self) -> Departure:
        return min(self._latest, key=lambda departure: departure.at)


class LearnedRate(NamedTuple):
    """The rate that a vendor really allows, worked out from its 429s.

    It is the calls that were answered before the refusals, over the time until the vendor served
    again. It acts as a second token bucket, whose rate rises with time: slowly at first, while the
    limit is likely to be near, and then ever faster, in case the limit has been lifted.
    """

    per_second: float = 0.0
    at: float = 0.0
    burst: float = 1

    @classmethod
    def decode(cls, text: str) -> Self:
        return cls(*map(float, text.split()))

    def encode(self) -> str:
        return " ".join(map(repr, self)) if self.per_second else ""

    def limit(self, stated: Limit, now: float) -> Limit | None:
        """None once the stated limit is the tighter."""
        if not self.per_second or now < self.at - CLOCK_SLACK:
            return None
        period = min(max(_CALLS_IN_PERIOD / self.per_second, _SHORTEST_PERIOD), _LONGEST_PERIOD)
        periods = min((now - self.at) / period, _FORGOTTEN_AFTER_PERIODS)
        rate = self.per_second * 2 ** (periods**2 / 4)
        return Limit(1 / rate, min(int(self.burst), stated.burst)) if rate < stated.peak else None


class Refusals(NamedTuple):
    """One run of 429s that has ended."""

    began: float
    last: float
    ended: float
    """When the pool was ready to try again, after the last of them."""
    refused: int
    """How many calls were refused, counting any in the window before."""
    answered: Sequence[float]
    """When the account's answered calls started, in order."""
    stated_rate: float | None = None
    """Calls a second, if the vendor's headers gave them."""

    def measure(self, since: float) -> tuple[float, int] | None:
        """The highest rate that any length of window would explain, and the calls in it."""
        since = max(since, self.began - LONGEST_WINDOW)
        starts = [start for start in self.answered if since <= start < self.last]
        counts = enumerate(reversed(starts), 1)
        return max(((calls / self._window(start), calls) for calls, start in counts), default=None)

    def _window(self, start: float) -> float:
        """How long the vendor's window is, if it began at `start`."""
        least, most = self.last - start, self.ended - start
        return max((usual for usual in _USUAL_WINDOWS if least < usual <= most), default=most)


def after_refusals(learned: LearnedRate, stated: Limit, refusals: Refusals) -> LearnedRate:
    current = learned.limit(stated, refusals.began)
    if refusals.stated_rate:
        return LearnedRate(refusals.stated_rate * _MARGIN, refusals.ended)
    if refusals.refused < 2 and not current:
        return learned  # One refusal may be chance, or someone else's call.
    before = 1 / current.interval if current else stated.peak
    # First refusals that end soon point to a short window, so older calls are left out.
    since = learned.at if current else refusals.began - 2 - 2 * (refusals.ended - refusals.began)
    measured, calls = refusals.measure(since) or (before / 2, 1)
    rate = max(_SLOWEST, min(measured * _MARGIN, before * _STEP_DOWN))
    if calls < _FEW_CALLS:  # Few calls may only mean little demand, so just halve for each 429.
        slowest = min(_SLOWEST_ON_FEW_CALLS, before / 2)
        rate = max(rate, slowest, math.ldexp(before, -refusals.refused))
    return LearnedRate(
        rate, refusals.ended, learned.burst if current else min(calls, _LARGEST_BURST)
    )


class _Reading(NamedTuple):
    """How many slots had been booked at one moment, by all processes and by this one."""

    at: float
    everyone: int
    own: int


class Share:
    """How much of a limit one process may use while it cannot hear from the others.

    It assumes that the others carry on as before, and books their slots beside each of its own, so
    that together they keep within the limit. No fixed share does as well: with the whole limit,
    three processes make three times the calls, and with a third each, a busy one is refused beside
    two idle ones. `tests/state/test_share.py` compares them.
    """

    def __init__(self) -> None:
        self.own_bookings = 0
        self._readings: list[_Reading] = []
        self._slots_owed = 0.0

    def observe(self, pace: Pace, now: float) -> None:
        """Note the shared record, once `own_bookings` is up to date with it."""
        readings, reading = self._readings, _Reading(now, pace.booked, self.own_bookings)
        if not readings or now < readings[0].at or pace.booked < readings[0].everyone:
            self._readings = [reading] * 3
        elif now - readings[1].at > _MEMORY_SECONDS:
            self._readings = [readings[1], reading, reading]
        else:
            readings[2] = reading

    def fraction(self, limit: Limit, cut_off_at: float) -> float:
        """This process's part of the recent traffic or, if that is more, half the spare room."""
        if not self._readings:
            return 1.0
        first, _, last = self._readings
        everyone, own = last.everyone - first.everyone, last.own - first.own
        if everyone <= own:
            return 1.0
        spare = 1 - everyone * limit.spacing / max(cut_off_at - first.at, limit.spacing)
        fraction = max(own / everyone, spare / 2, _LEAST_SHARE)
        # Processes' windows may line up, so only whole starts in each are safe.
        whole_starts = math.floor(fraction * limit.starts)
        return whole_starts / limit.starts if whole_starts else fraction

    def book_for_others(self, pace: Pace, limit: Limit, now: float, cut_off_at: float) -> Pace:
        """The record with the slots that the others are taken to use for one of ours."""
        self._slots_owed += 1 / self.fraction(limit, cut_off_at) - 1
        while self._slots_owed > 0:
            self._slots_owed -= 1
            pace = book(pace, limit, now, math.inf, 0.0).pace
        return pace
