"""Spans of time, and the nearest form of one that a provider takes."""

import datetime
from dataclasses import dataclass
from typing import Self

from searchpool.messages import Message
from searchpool.model import TimeRange
from searchpool.query.provider import Capabilities

RANGE_DAYS: dict[TimeRange, int] = {"day": 1, "week": 7, "month": 30, "year": 365}
_UNIT_HOURS = {"h": 1} | {name[0]: 24 * days for name, days in RANGE_DAYS.items()}
_MOST_DAYS = 36_500


def past(count: int, unit: str, today: datetime.date) -> dict[str, object] | None:
    """A request's field for the past `count` of h, d, w, m or y. None unless it is whole days."""
    days, hours = divmod(count * _UNIT_HOURS[unit], 24)
    if hours or not 1 <= days <= _MOST_DAYS:
        return None
    for time_range, its_days in RANGE_DAYS.items():
        if days == its_days:
            return {"time_range": time_range}
    return {"start_date": today - datetime.timedelta(days)}


@dataclass(frozen=True, slots=True)
class Period:
    """The days from `start` to `end`, both included. Either end may be open."""

    start: datetime.date | None = None
    end: datetime.date | None = None
    time_range: TimeRange | None = None
    """Set when the period is that rolling range, in which case `start` is its first day."""

    @classmethod
    def rolling(cls, time_range: TimeRange, today: datetime.date) -> Self:
        return cls(today - datetime.timedelta(RANGE_DAYS[time_range]), None, time_range)

    def overlaps(self, first: datetime.date, last: datetime.date) -> bool:
        return (self.start or last) <= last and first <= (self.end or first)

    @property
    def described(self) -> Message:
        if self.time_range:
            return Message("past", time_range=self.time_range)
        if self.start and self.end:
            return Message("between", start=str(self.start), end=str(self.end))
        if self.start:
            return Message("since", start=str(self.start))
        return Message("until", end=str(self.end))

    def as_taken_by(self, capabilities: Capabilities, today: datetime.date) -> "Period | None":
        """The narrowest period around this one that the provider can filter by."""
        if self.time_range in capabilities.time_ranges:
            return self
        start = self.start if capabilities.start_date else None
        end = self.end if capabilities.end_date else None
        if end and end == start and not capabilities.single_day:
            end = end + datetime.timedelta(1) if end < datetime.date.max else None
        if start or end:
            return Period(start, end)
        for time_range, days in RANGE_DAYS.items():
            if (
                self.start
                and time_range in capabilities.time_ranges
                and (today - self.start).days <= days
            ):
                return Period.rolling(time_range, today)
        return None

    def has_same_days(self, other: "Period | None", today: datetime.date) -> bool:
        """An end that is today or later leaves out nothing, so it counts as open."""
        return (
            other is not None
            and self.start == other.start
            and min(self.end or today, today) == min(other.end or today, today)
        )
